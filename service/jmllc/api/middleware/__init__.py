"""What every request passes through on its way to a route. Each middleware does one thing; `stack` orders them."""
