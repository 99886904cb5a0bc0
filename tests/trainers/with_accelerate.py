"""One case in a loop on Accelerate."""

import torch
from accelerate import Accelerator, DataLoaderConfiguration

from tests.trainers.cases import EPOCHS
from tests.trainers.loaders import READ, Network, make_loader, reseed

OPTIONS = {
    "stateful": {"use_stateful_dataloader": True},
    "seedable": {"use_seedable_sampler": True},
    "split": {"split_batches": True},
    "dispatched": {"dispatch_batches": True},
}


def evaluate(accelerator, network, loader):
    ids, losses = [], []
    for batch in loader:
        with torch.no_grad():
            outputs = network(**batch)
        ids += accelerator.gather_for_metrics(outputs["ids"]).tolist()
        losses += accelerator.gather_for_metrics(outputs["loss"].repeat(len(batch["id"]))).tolist()
    return {"all": ids, "mean": sum(losses) / len(losses)}


def train(case, folder, checkpoint=None, first_epoch=0, skipped=0):
    config = DataLoaderConfiguration(**OPTIONS.get(case.option, {}))
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=case.accumulates, dataloader_config=config)
    reseed(bool(checkpoint))
    own, evaluations, saved = Network(), [], []
    network, optimizer, loader, validation = accelerator.prepare(
        own, torch.optim.SGD(own.parameters(), 0.1), make_loader(case, True), make_loader(case, False)
    )

    def save(epoch, step):
        if not checkpoint and epoch < 2:
            saved.append((folder / str(len(saved)), epoch, step, len(own.seen)))
            accelerator.save_state(saved[-1][0])

    if checkpoint:
        accelerator.load_state(checkpoint)
    for own.epoch in range(first_epoch, EPOCHS):
        network.train()
        active = accelerator.skip_first_batches(loader, skipped) if skipped else loader
        for step, batch in enumerate(active, skipped + 1):
            with accelerator.accumulate(network):
                accelerator.backward(network(**batch)["loss"])
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                save(own.epoch, step)
        assert accelerator.sync_gradients, "the last batches' gradients were left for the next epoch"
        if case.validates:
            evaluations.append({"epoch": own.epoch, **evaluate(accelerator, network.eval(), validation)})
        save(own.epoch + 1, skipped := 0)
    accelerator.wait_for_everyone()
    return {"seen": own.seen, "gradients": own.gradients, "evaluations": evaluations}, saved


def run(case, folder):
    whole, saved = train(case, folder)
    resumes, length = [], len(whole["seen"]) // EPOCHS
    for checkpoint, epoch, step, done in saved:
        ways = [] if case.option == "stateful" else [(epoch, step)]
        if case.option == "stateful" or step == length:
            ways.append((epoch + (step == length), 0))
        for way in ways:
            outcome = train(case, folder, checkpoint, *way)[0]
            resumes.append({"way": f"{epoch}, {step} as {way}", "done": done, **outcome, "reads": len(READ)})
    return {**whole, "resumes": resumes}
