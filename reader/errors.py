"""Everything this package raises on purpose."""


class ReaderError(Exception):
    """The base of all errors about arguments, data, configs, state and devices."""


class ArgumentError(ReaderError, ValueError):
    """An argument has a wrong value, or contradicts another."""


class DataError(ReaderError, ValueError):
    """A file or a source holds something that cannot be read."""


class UnequalRows(DataError):
    """What users' code gave does not fit its stream, so the rows cannot be stacked."""


class Unavailable(DataError):
    """The storage's own retries are used up, so a caller that asked again would only repeat the wait."""


class ConfigError(ReaderError, ValueError):
    """A CNTK config is malformed, or asks for something unknown."""


class StateError(ReaderError, ValueError):
    """A saved state does not belong to this reader."""


class LoopError(ReaderError, RuntimeError):
    """A loop was used after the reader had moved on or closed."""


class DeviceError(ReaderError, RuntimeError):
    """The requested device cannot be used."""


class WorkerError(ReaderError, RuntimeError):
    """A worker process died, or did not answer in time."""


class FactoryError(ReaderError, TypeError):
    """What was given to `reader.testing` is not in a form that it can drive."""


class DataWarning(UserWarning):
    """The data was read, but holds something that a model will notice."""
