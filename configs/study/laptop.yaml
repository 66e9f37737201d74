# An overlay that shrinks any study: one seed, small frames and batches, short trainings and one clip per test video.
# The network and the clip's length stay, so ImageNet's weights still fit and every row still differs from the next.
seeds: [0]
options: --data.size 48 --data.batch_size 16
pretrain: --trainer.max_steps 200
finetune: --trainer.max_steps 200 --model.test_clips 1
retrieve: --model.clips 1
