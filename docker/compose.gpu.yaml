# Gives the trainer the host's NVIDIA cards. Needs the NVIDIA Container Toolkit.
services:
  trainer:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
