"""WebDataset: `minibatch-reader check examples/webdataset_loader.py:make`."""

import numpy as np
import webdataset as wds


def written(features, labels, folder, files):
    paths = [folder / f"{number}.tar" for number in range(files)]
    for path, ids in zip(paths, np.array_split(np.arange(len(labels)), files)):
        if not path.exists():
            with wds.TarWriter(str(path)) as writer:
                for index in ids:
                    writer.write({"__key__": str(index), "npy": features[index], "cls": int(labels[index])})
    return [str(path) for path in paths]


def make(features, labels, folder, files, batch_size, shuffle, num_workers):
    urls = written(features, labels, folder, files)
    data = wds.WebDataset(urls, shardshuffle=100 if shuffle else False, empty_check=False)
    data = (data.shuffle(1000) if shuffle else data).decode().to_tuple("npy", "cls")
    return wds.WebLoader(data, batch_size=batch_size, num_workers=num_workers)


def resampled(features, labels, folder, files, batch_size, epoch_size, num_workers):
    data = wds.WebDataset(written(features, labels, folder, files), resampled=True, shardshuffle=False)
    data = data.shuffle(1000).decode().to_tuple("npy", "cls").with_epoch(epoch_size or len(labels))
    return wds.WebLoader(data, batch_size=batch_size, num_workers=num_workers)


def fixed_length(features, labels, folder, files, batch_size, epoch_size):
    data = wds.WebDataset(written(features, labels, folder, files), shardshuffle=False).decode().to_tuple("npy", "cls")
    return wds.WebLoader(data.with_epoch(epoch_size or len(labels)), batch_size=batch_size)
