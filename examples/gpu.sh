#!/bin/bash
# A job with one GPU.
#SBATCH --job-name=gpu
#SBATCH --partition=gpu --gres=gpu:1 --mem=2G
#SBATCH --output=gpu.out
echo "GPU $CUDA_VISIBLE_DEVICES on $SLURMD_NODENAME"
