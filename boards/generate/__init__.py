"""Files that are generated from the hardware's definition: headers, reference pages and Vivado's inputs."""
