"""Mosaic's streaming: `minibatch-reader check examples/mosaic_loader.py:make`."""

from streaming import MDSWriter, StreamingDataLoader, StreamingDataset


def written(features, labels, folder):
    if not (folder / "index.json").exists():
        with MDSWriter(out=str(folder), columns={"features": "ndarray:float32", "labels": "int"}) as writer:
            for row, label in zip(features, labels):
                writer.write({"features": row, "labels": int(label)})
    return str(folder)


def make(features, labels, folder, batch_size, shuffle, seed, epoch_size, num_workers):
    local = written(features, labels, folder)
    data = StreamingDataset(
        local=local, batch_size=batch_size, shuffle=shuffle, shuffle_seed=seed, epoch_size=epoch_size
    )
    return StreamingDataLoader(data, batch_size=batch_size, num_workers=num_workers)
