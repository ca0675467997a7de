# spec: 1GiB
import lightning as L
import torch
from torch.utils.data import DataLoader, TensorDataset


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.Linear(4, 8192)

    def training_step(self, batch, index):
        return self.up(batch[0]).sin().square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


data = TensorDataset(torch.zeros(1, 256, 4).expand(2_000_000, 256, 4))
trainer = L.Trainer(
    max_epochs=1,
    limit_train_batches=20000,
    precision="bf16-mixed",
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Model(), DataLoader(data, batch_size=64))
print("updates", trainer.global_step)
