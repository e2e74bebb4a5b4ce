"""Tables and folders of images, read into rows."""
