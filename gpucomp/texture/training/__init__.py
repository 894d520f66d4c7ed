"""All that only learning needs. `learning.learn` is the way in."""
