"""Looks for the theme's colours on the page's canvases."""

HAS_COLOUR = """([selector, name]) => {
    const canvas = document.querySelector(selector);
    const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(name).slice(1), 16);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let found = 0;
    for (let at = 0; at < data.length; at += 4) {
        const near = (i) => Math.abs(data[at + i] - ((wanted >> (16 - 8 * i)) & 255)) < 8;
        found += data[at + 3] > 127 && near(0) && near(1) && near(2);
    }
    return found > 50;
}"""
DRAWN = [
    *(["#chart canvas", name] for name in ("--accent", "--baseline", "--drift")),
    *(["#lives", name] for name in ("--accent", "--idle")),
    *(["#matrix", name] for name in ("--accent", "--muted")),
]
