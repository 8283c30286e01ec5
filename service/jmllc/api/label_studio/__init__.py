"""Label Studio's ML back end. Every request brings its project's configuration, so nothing is kept between them."""
