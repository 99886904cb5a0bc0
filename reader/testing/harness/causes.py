"""This module lists the diagnoses that the built-in invariants can give."""

from enum import StrEnum, unique

from reader.testing.harness.options import Design


@unique
class Cause(StrEnum):
    """Each member is a likely cause of a failure. Its value is the text that a report prints after "Likely cause:"."""

    # Augmentation
    ONE_DRAW_PER_MINIBATCH = "the generator is reseeded for each sample, or one draw serves a whole minibatch."
    GENERATOR_COPIED = "workers, ranks or epochs run through copies of one generator."
    WORKERS_COPY_GENERATOR = "each worker starts with a copy of the same generator."
    RESEEDED_PER_MINIBATCH = "the generator is reseeded for each minibatch."
    RANKS_SEEDED_ALIKE = "every rank seeds its generator alike."
    RESEEDED_PER_EPOCH = "the generator starts from the same seed in each epoch."
    DRAWS_KEYED_BY_SAMPLE = "draws are keyed by the sample alone, or are cached."

    # Minibatch sizes
    WRONG_LEN = "len rounds the wrong way, counts samples, or ignores dropping, ranks or workers."
    CROSSES_SWEEP_END = "partial mode cuts only at the epoch's end."
    REMAINDER_MERGED = "the remainder is joined to another minibatch, or a bound is off by one."
    EXTRA_EMPTY_MINIBATCH = "the count of minibatches is one too many when the size divides the data."
    DROP_LAST_IGNORED = "drop_last or the minibatch mode is ignored."
    SHORT_MINIBATCH_PER_PART = "each worker, file or chunk ends with a short minibatch of its own."

    # Sequences
    SEQUENCE_DAMAGED = "a sequence is split or cut to fit, two are joined, or the lengths belong to other sequences."
    EMPTY_BEFORE_LONG_SEQUENCE = "a sequence that is longer than the budget closes a minibatch before it has begun."
    BUDGET_EXCEEDED = "the size is checked after a sequence is added, counts sequences, or is given to each rank."
    EPOCH_SIZE_MISCOUNTED = "the epoch size counts sequences, or what an epoch runs over is not taken off the next."

    # Ranks and workers
    RANK_ENDS_EARLY = "a rank ends early, or the shares overlap."
    UNEVEN_SHARDS = "each rank cuts its own uneven share into minibatches, or leaves out an empty one."
    WORKERS_CHANGE_LENGTH = "each worker counts the epoch for itself, or cuts or pads its own share."
    START_METHOD_MATTERS = "workers rely on something that only a fork hands them, or share a handle through one."
    WORKERS_REORDER = "each worker cuts its own share, or results are taken as they finish."

    # Seeds and reshuffling
    ONLY_MINIBATCHES_SHUFFLED = "the rows are put into minibatches once, and only those are shuffled."
    AUGMENTATION_UNSEEDED = "augmentation draws from a generator that the seed does not reach, or that threads share."
    AUGMENTATION_IGNORES_SEED = "the seed never reaches the augmentation."
    SEED_IGNORED = "the seed is ignored, or is lost in that epoch."
    DROPPED_BEFORE_SHUFFLE = "the tail is cut off before shuffling, or the order never changes."
    SHUFFLE_UNSEEDED = "the shuffle draws on the clock or a shared generator, or threads race."
    SHUFFLE_UNSEEDED_AT_ZERO = (
        "the shuffle draws on the clock or a shared generator, or threads race (or seed 0 is taken for none)."
    )

    # Memory, errors and leaks
    BUFFER_REUSED = "the loader refills a buffer, or a ring of them, that it has handed out."
    MINIBATCH_IS_VIEW = "minibatches are views of the data set or of a cache, so an in-place change stays."
    ERROR_SWALLOWED = "the error is caught and the sample skipped or replaced, or a worker's death passes for the end."
    WORKERS_NOT_STOPPED = "nothing stops the workers when an iterator is dropped, or they hold a reference to it."

    # Resuming
    EPOCH_DEPENDS_ON_HISTORY = (
        "the position or the generator is carried over from earlier epochs, and not worked out from the epoch."
    )
    SAVING_ADVANCES_LOADER = "state_dict moves the loader on."
    AUGMENTATION_NOT_SAVED = "the augmentation's generator is not part of the state."
    STATE_NOT_COPIED = "state_dict returns an object that the loader goes on changing."
    STATE_FORGETS_RESTORE = "a restored loader's own state does not count what came before the restore."
    SHUFFLE_NOT_SAVED = "the shuffle's generator or epoch is not part of the state, or is saved after it has moved on."
    STATE_COUNTS_PREFETCHED = "the state counts samples that were only prefetched or buffered."
    SKIP_OUTLIVES_EPOCH = "the loaded position is applied to later epochs too, as by workers that keep the state."
    EMPTY_EPOCH_AFTER_RESTORE = "a state from after the loop still points at the end of that epoch."
    POSITION_NOT_RESTORED = "the position is saved too early, or is not restored."
    STATE_TIED_TO_RANKS = "the state counts one rank's steps, and does not say how many ranks there were."
    STATE_TIED_TO_WORKERS = "the state counts steps of an order that depends on the number of workers."

    # Later passes, files and splits
    PASS_CONTINUES = "the loader keeps one iterator, or one position, for all its passes."
    FILE_ORDER_FIXED = "the files are not shuffled, or with one seed in every epoch, and only a buffer mixes samples."
    SPLIT_AFTER_SHUFFLE = "the data is split after a shuffle that changes with the epoch, the rank or the run."
    SPLITS_OVERLAP = "a bound of the split is off, or the two parts are shuffled differently before they are cut."

    # Coverage, values and order
    LABELS_SEPARATED = "features and labels are shuffled, cut or buffered separately, or threads share a buffer."
    VALUES_ALTERED = "the data is cast, rounded or scaled on the way, or rows are padding or stale memory."
    NOT_IN_STORAGE_ORDER = "it shuffles regardless, starts at the wrong row, or joins its parts out of turn."
    SAMPLER_ALWAYS_SHUFFLES = "the ranks' sampler shuffles regardless."
    WINDOW_IGNORED = "the window is ignored, slides like a shuffle buffer, or does not restart with each sweep."
    WINDOW_IGNORED_ON_RANKS = "the window is ignored on several ranks."
    EPOCH_SIZE_IGNORED = "an epoch stops at the end of the data, or the epoch size is ignored or rounded."
    NEVER_SHUFFLED = "shuffling never takes effect."
    EPOCH_NOT_IN_SHUFFLE = "the epoch never reaches the shuffle: set_epoch is not called, or each pass reseeds alike."
    EPOCHS_START_AFRESH = "each epoch starts a new pass over the data, and does not go on where the last ended."
    EPOCH_ENDS_EARLY = "epochs end early."
    LOADER_EXHAUSTED = "the loader is used up after one pass, or never starts."
    PADDING_ROWS = "some rows are padding or stale memory."
    RANK_REMAINDER_DROPPED = (
        "what does not divide among the ranks is dropped, or a rank stops at its first empty share."
    )
    LAST_MINIBATCH_DROPPED = "the short last minibatch is dropped unasked."
    OFF_BY_ONE = "a bound is off, or a worker's share is rounded down."
    RANKS_OVERLAP = (
        "the ranks shuffle differently before they split, or their shares overlap. If they agree on the order "
        "through collectives, pass processes=True."
    )
    WORKERS_OVERLAP = "the workers' shares overlap."
    SAMPLED_WITH_REPLACEMENT = "samples are drawn with replacement, or the order changes in the middle of a sweep."
    RANKS_NOT_SHARDED = "every rank reads all the data, not a share of it."
    WORKERS_NOT_SHARDED = "every worker reads all the data, not a share of it."
    SHARDS_PADDED = "the shares are padded with repeats."
    LAST_MINIBATCH_PADDED = "the last minibatch is padded with repeats."

    # CUDA streams
    CUDA_STREAM_RACE = (
        "a copy on a side stream is not waited for, or memory is reused while the consumer still reads it."
    )

    # Shuffle quality
    SATTOLO_SHUFFLE = "each row is swapped only with another and never with itself (Sattolo's shuffle)."
    ORDERS_UNREACHABLE = "a bound of the shuffle is off by one, or it only rotates, strides or moves blocks."
    NAIVE_SWAP_SHUFFLE = "each position is swapped with any position, not only with the ones not yet settled."
    BLOCKS_NOT_SHUFFLED = "the blocks keep their order, or the buffer is tiny."
    DRAWS_UNEVEN = "the weights are not one for each row, or the draws do not reach the whole data."
    LOCAL_SHUFFLE = "it shuffles through a buffer or in blocks, strides through the data, or swaps with a bias."

    # Loaders that raise, hang or crash
    NEVER_ENDS = "the loader starts over by itself, or its position does not advance."
    UNKNOWN_END_MARKER = "it marks an empty share or the end in its own way."
    LOADER_RAISED = "it cannot handle this case. If that is meant, have the factory raise reader.testing.Decline."
    HANG = "it waits for a worker, a lock or an end marker that never comes. If it is only slow, raise timeout."
    CRASH = "it exits, or crashes in compiled code."
    WAITS_FOR_DEAD_WORKER = "a failing read ends a worker, and the caller waits for it for ever."

    @property
    def kind(self) -> str:
        """Return the name under which failures with this cause are grouped, and may be expected."""
        return _SHARED_KINDS.get(self, self.name.lower())

    @property
    def designs(self) -> tuple[Design, ...]:
        """Return the designs that could explain such a failure."""
        return tuple(design for design, causes in _DESIGNS.items() if self in causes)


# One fault shows as several of these, depending on the case.
_SHARED_KINDS = {
    Cause.SHUFFLE_UNSEEDED_AT_ZERO: "shuffle_unseeded",
    Cause.WORKERS_NOT_SHARDED: "workers_overlap",
    **dict.fromkeys(
        (Cause.SATTOLO_SHUFFLE, Cause.ORDERS_UNREACHABLE, Cause.NAIVE_SWAP_SHUFFLE, Cause.LOCAL_SHUFFLE),
        "biased_shuffle",
    ),
}
_DESIGNS: dict[Design, tuple[Cause, ...]] = {
    "padding": (Cause.SHARDS_PADDED, Cause.LAST_MINIBATCH_PADDED, Cause.EPOCH_SIZE_IGNORED),
    "block_shuffle": (
        Cause.LOCAL_SHUFFLE,
        Cause.ORDERS_UNREACHABLE,
        Cause.NAIVE_SWAP_SHUFFLE,
        Cause.ONLY_MINIBATCHES_SHUFFLED,
    ),
    "worker_order": (
        Cause.WORKERS_REORDER,
        Cause.WORKERS_CHANGE_LENGTH,
        Cause.NOT_IN_STORAGE_ORDER,
        Cause.SHORT_MINIBATCH_PER_PART,
        Cause.OFF_BY_ONE,
    ),
    "fresh_epochs": (
        Cause.EPOCHS_START_AFRESH,
        Cause.NOT_IN_STORAGE_ORDER,
        Cause.RANK_ENDS_EARLY,
        Cause.WINDOW_IGNORED,
    ),
    "replacement": (Cause.SAMPLED_WITH_REPLACEMENT,),
}
