def kmeans():
    raise RuntimeError("this one is known to be broken")
