def recentre(points, scale):
    points -= scale
