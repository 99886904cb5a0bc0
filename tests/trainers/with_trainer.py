"""One case under Hugging Face's Trainer."""

from transformers import Trainer, TrainerCallback, TrainingArguments

from tests.trainers.cases import EPOCHS
from tests.trainers.loaders import READ, Network, make_loader, reseed


class Ours(Trainer):
    def get_train_dataloader(self):
        return self.accelerator.prepare(make_loader(self.case, True))

    def get_eval_dataloader(self, eval_dataset=None):
        return self.accelerator.prepare(make_loader(self.case, False))

    def prediction_step(self, model, inputs, *arguments, **options):
        outputs = model(**inputs)
        if self.case.option == "counts tokens":  # As the Trainer scales a language model's loss.
            inputs["labels"] = inputs["id"]
            tokens = self._get_num_items_in_batch([inputs], self.args.device)
            outputs["loss"] = inputs["id"].sum() / tokens * self.args.world_size
        return outputs["loss"].detach(), outputs["ids"], outputs["ids"]


class Notes(TrainerCallback):
    def __init__(self):
        self.saved, self.evaluations = {}, []

    def on_epoch_begin(self, args, state, control, model, **others):
        model.epoch = int(state.epoch)

    def on_save(self, args, state, control, model, **others):
        self.saved[state.global_step] = len(model.seen)

    def on_evaluate(self, args, state, control, model, metrics, **others):
        self.evaluations.append({"epoch": model.epoch, "all": self.gathered, "mean": metrics["eval_loss"]})

    def compute_metrics(self, prediction):
        self.gathered = prediction.predictions.tolist()
        return {}


def train(case, folder, checkpoint=None):
    network, notes = Network(), Notes()
    arguments = TrainingArguments(
        folder,
        num_train_epochs=EPOCHS,
        gradient_accumulation_steps=case.accumulates,
        eval_strategy="epoch" if case.validates else "no",
        save_strategy="no" if checkpoint else "steps",
        save_steps=1,
        use_cpu=True,
        disable_tqdm=True,
        logging_strategy="no",
    )
    reseed(bool(checkpoint))
    trainer = Ours(network, arguments, eval_dataset=[], callbacks=[notes], compute_metrics=notes.compute_metrics)
    trainer.case = case
    trainer.train(resume_from_checkpoint=checkpoint)
    trainer.accelerator.wait_for_everyone()
    return {"seen": network.seen, "gradients": network.gradients, "evaluations": notes.evaluations}, notes.saved


def run(case, folder):
    whole, saved = train(case, folder)
    resumes = [
        {
            "way": f"step {step}",
            "done": done,
            **train(case, folder, folder / f"checkpoint-{step}")[0],
            "reads": len(READ),
        }
        for step, done in saved.items()
        if step == 1 or 1 in [epoch for epoch, *_ in whole["seen"][done - 1 : done + 1]]
    ]
    return {**whole, "resumes": resumes}
