"""Each release to check, and what `check` has to report of it."""

from typing import NamedTuple


class Row(NamedTuple):
    release: str
    factory: str
    expected: str  # `invariant:kind`, parted by spaces.
    options: str = "--max-samples 300"
    complete: bool = False  # Whether any other failure is an error too.


FACTORIES = "public_bugs/factories"
STREAMING = "--allow worker_order,block_shuffle"

# Each is named after its public report. Every invariant runs, so the options give no hint of the fault.
REPORTS = {
    "sentence-transformers-3069": Row(
        "sentence-transformers==3.3.0", f"{FACTORIES}/no_duplicates.py:make", "seeding:never_shuffled"
    ),
    "sentence-transformers-3348": Row(
        "sentence-transformers==4.1.0", f"{FACTORIES}/no_duplicates.py:make", "length:wrong_len"
    ),
    "webdataset-502": Row(
        "webdataset==1.0.2",
        "examples/webdataset_loader.py:make",
        "file_order:file_order_fixed",
        f"{STREAMING} --max-samples 3000",
        complete=True,
    ),
    "webdataset-303": Row(
        "webdataset==1.0.2",
        "examples/webdataset_loader.py:resampled",
        "workers:workers_change_length",
        f"{STREAMING},replacement,fresh_epochs --max-samples 300",
    ),
    "datasets-7447": Row("datasets==3.3.2", f"{FACTORIES}/persistent_stream.py:make", "resume:skip_outlives_epoch"),
    "datasets-8145": Row("datasets==4.8.4", f"{FACTORIES}/mapped_stream.py:make", "resume:state_counts_prefetched"),
    "datasets-8145-epoch": Row(
        "datasets==4.8.4", f"{FACTORIES}/mapped_stream.py:with_epoch", "resume:state_counts_prefetched"
    ),
    "datasets-7085": Row("datasets==2.20.0", f"{FACTORIES}/generated_stream.py:make", "coverage:loader_exhausted"),
    "datasets-7085-epoch": Row(
        "datasets==2.20.0", f"{FACTORIES}/generated_stream.py:with_epoch", "second_pass:pass_continues"
    ),
    "litdata-316": Row("litdata==0.2.21", "examples/litdata_loader.py:make", "resume:skip_outlives_epoch"),
    "grain-1200": Row("grain==0.2.15", "examples/grain_loader.py:random_split", "held_out:split_after_shuffle"),
}

CURRENT = {
    "litdata": Row(
        "litdata==0.2.78",
        "examples/litdata_loader.py:make",
        "resume:saving_advances_loader coverage:dropped_before_shuffle",
        f"{STREAMING} --max-samples 300",
        complete=True,
    ),
    "litdata-one-chunk": Row(
        "litdata==0.2.78",
        "examples/litdata_loader.py:one_chunk",
        "coverage:dropped_before_shuffle",
        "--max-samples 300 --only coverage",
        complete=True,
    ),
    "litdata-ranks": Row(
        "litdata==0.2.78",
        "examples/litdata_loader.py:distributed",
        "equal_steps:uneven_shards coverage:dropped_before_shuffle",
        "--processes --max-samples 300 --only coverage,length,shards,equal_steps",
        complete=True,
    ),
    "mosaic": Row(
        "mosaicml-streaming==0.13.0",
        "examples/mosaic_loader.py:make",
        "resume:empty_epoch_after_restore leaks:workers_not_stopped",
        f"{STREAMING},fresh_epochs --max-samples 300",
        complete=True,
    ),
    "webdataset-fixed-length": Row(
        "webdataset==1.0.2",
        "examples/webdataset_loader.py:fixed_length",
        "",
        "--allow fresh_epochs --max-samples 300",
        complete=True,
    ),
}

ROWS = REPORTS | CURRENT
