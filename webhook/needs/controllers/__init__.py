"""How a finalizer's controller is found when no profile and no observation names it."""
