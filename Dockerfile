ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY requirements.lock requirements-dev.lock ./
RUN python -m venv /opt/pruneguard \
 && /opt/pruneguard/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY webhook webhook
# The package has a symbolic link to this file.
COPY deploy/chart/webhook-rules.yaml deploy/chart/
# The constraint pins the build backend too.
RUN PIP_CONSTRAINT=requirements-dev.lock /opt/pruneguard/bin/pip install --no-cache-dir --no-deps . \
 && /opt/pruneguard/bin/pip check \
 && /opt/pruneguard/bin/pip uninstall --yes pip setuptools

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/pruneguard /opt/pruneguard
# pip has compiled everything, and the root file system is read-only.
ENV PYTHONDONTWRITEBYTECODE=1
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/opt/pruneguard/bin/pruneguard"]
CMD ["serve"]
