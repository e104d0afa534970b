"""What can go wrong in talking to a cluster."""


class ClusterError(Exception):
    """Its text is one line that names the cause."""


class BadKubeconfig(ClusterError):
    pass


class Unreachable(ClusterError):
    pass


class ApiError(ClusterError):
    def __init__(self, code: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(" ".join(message.split()) or f"the API server answered {code}")
        self.code = code
        self.retry_after = retry_after
