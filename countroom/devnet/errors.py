"""The devnet has errors of its own, since it runs in users' projects, where `verifier` may be another package."""


class ServiceError(Exception):
    """anvil could not be installed or started, or it refused a request."""


class RevertedError(ServiceError):
    """A transaction was mined and failed."""
