# A SLURM job that may be requeued: it continues the run in --trainer.default_root_dir, or starts it.
# Give --trainer.num_nodes, and ask SLURM for one task per GPU.
ckpt_path: last
trainer:
  accelerator: gpu
  devices: auto
  strategy: ddp
  checkpoint_minutes: 10
