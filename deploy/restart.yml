# Whether Compose restarts `retrain`, by RETRAIN_EVERY. One round must not start again, and Compose has no "if empty".
services:
  pace: {restart: unless-stopped}
  pace-set: {restart: "no"}
  pace-set-and-filled: {restart: unless-stopped}
