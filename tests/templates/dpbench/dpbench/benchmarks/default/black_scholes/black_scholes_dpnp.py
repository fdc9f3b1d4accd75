def black_scholes():
    return "right"
