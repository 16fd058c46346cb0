"""What a model is fed: arrays, images, video, data sets and generated images."""
