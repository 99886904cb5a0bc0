"""Everything this package raises on purpose."""


class ReaderError(Exception):
    """The base class of every error that this package raises on purpose.

    Examples
    --------
    >>> from reader import ReaderError, sources
    >>> try:
    ...     sources.npy("absent.npy")
    ... except ReaderError as error:
    ...     print(error)
    absent.npy: No such file or directory.
    """


class ArgumentError(ReaderError, ValueError):
    """An argument has a wrong value, or contradicts another.

    Examples
    --------
    >>> from reader import ArgumentError, Flip
    >>> try:
    ...     Flip(p=2)
    ... except ArgumentError as error:
    ...     print(error)
    p=2 must be a number from 0 to 1.
    """


class DataError(ReaderError, ValueError):
    """A file or a source holds something that cannot be read.

    Examples
    --------
    >>> from reader import DataError, sources
    >>> open("empty.csv", "w").close()
    >>> try:
    ...     sources.table("empty.csv", label=0)
    ... except DataError as error:
    ...     print(error)
    empty.csv: the file holds no rows.
    """


class UnequalRows(DataError):
    """A row from the user's code has another shape or type than its stream, so the rows cannot be stacked."""


class Unavailable(DataError):
    """A remote store still fails after all retries. Callers should not retry again."""


class ConfigError(ReaderError, ValueError):
    """A CNTK config is malformed, or asks for something unknown.

    Examples
    --------
    >>> from reader import ConfigError, DataReader
    >>> try:
    ...     DataReader.from_config("features=[dim=2")
    ... except ConfigError as error:
    ...     print(error)
    the config, line 1: this '[' is never closed. Add ']'.
    """


class StateError(ReaderError, ValueError):
    """A saved state does not belong to this reader.

    Examples
    --------
    >>> from reader import DataReader, StateError, sources
    >>> state = DataReader(sources.arrays(x=[1, 2, 3]), 1).state_dict()
    >>> try:
    ...     DataReader(sources.arrays(x=[1, 2]), 1).load_state_dict(state)
    ... except StateError:
    ...     print("The state is of other data.")
    The state is of other data.
    """


class LoopError(ReaderError, RuntimeError):
    """A loop was used after the reader had moved on or closed.

    Examples
    --------
    >>> from reader import DataReader, LoopError, sources
    >>> train = DataReader(sources.arrays(x=[1, 2, 3]), 1)
    >>> loop = iter(train)
    >>> _ = next(loop)
    >>> train.StartMinibatchLoop(1, epoch=5)
    >>> try:
    ...     next(loop)
    ... except LoopError:
    ...     print("The reader is in another epoch.")
    The reader is in another epoch.
    """


class DeviceError(ReaderError, RuntimeError):
    """The requested device cannot be used.

    Examples
    --------
    >>> from reader import DataReader, DeviceError, sources
    >>> try:
    ...     DataReader(sources.arrays(x=[1, 2]), 1, device="cuda:99")
    ... except DeviceError:
    ...     print("There is no such GPU.")
    There is no such GPU.
    """


class WorkerError(ReaderError, RuntimeError):
    """A worker process died, or did not answer in time.

    Examples
    --------
    >>> from reader import WorkerError
    >>> def train_one_epoch(train, step):
    ...     try:
    ...         for minibatch in train:
    ...             step(minibatch)
    ...     except WorkerError as error:
    ...         raise SystemExit(f"Restart from the last checkpoint. {error}") from error
    """


class FactoryError(ReaderError, TypeError):
    """`reader.testing` was given a loader or a factory that it cannot run.

    Examples
    --------
    >>> from reader import FactoryError, testing
    >>> try:
    ...     testing.check("my_loader")
    ... except FactoryError:
    ...     print("That is no function.")
    That is no function.
    """


class DataWarning(UserWarning):
    """The data was read, but holds something that may harm training, such as missing cells.

    Examples
    --------
    >>> import warnings
    >>> from reader import DataWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", DataWarning)  # Open the data here to refuse such files.
    """
