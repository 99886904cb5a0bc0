"""Fine-tunes a small language model on the lines of a text file. Run it again to go on from the last checkpoint.

python examples/training/with_transformers.py TEXT FOLDER
"""

import math
import sys
from pathlib import Path

import transformers

from reader.torch import DataLoader

MODEL = "distilbert/distilgpt2"


class Trainer(transformers.Trainer):
    def get_train_dataloader(self):
        size = self.args.per_device_train_batch_size
        return self.accelerator.prepare(DataLoader(self.train_dataset, size, True, collate_fn=self.data_collator))

    def get_eval_dataloader(self, eval_dataset=None):
        dataset, size = eval_dataset or self.eval_dataset, self.args.per_device_eval_batch_size
        return self.accelerator.prepare(DataLoader(dataset, size, collate_fn=self.data_collator))


def main(text, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    lines = [line for line in Path(text).read_text("utf-8").splitlines() if len(line.split()) > 1]
    rows = [tokenizer(line, truncation=True, max_length=64) for line in lines]
    trainer = Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(MODEL),
        transformers.TrainingArguments(folder, num_train_epochs=2, save_steps=20, save_total_limit=1),
        transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        train_dataset=[row for index, row in enumerate(rows) if index % 10],
        eval_dataset=rows[::10],
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train(resume_from_checkpoint=any(Path(folder).glob("checkpoint-*")))
    print(f"Perplexity: {math.exp(before):.1f} before, {math.exp(trainer.evaluate()['eval_loss']):.1f} after")


if __name__ == "__main__":
    main(*sys.argv[1:])
