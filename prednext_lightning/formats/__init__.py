"""What users store: checkpoints, exports, embeddings, a run's files and other projects' weights."""
