// What the drawings share: the theme's colours, and a canvas that follows its box.

import { say } from "./dom.js";

export const FONT = "12px Inter, system-ui, sans-serif";
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function onThemeOrSize(box, redraw) {
  new ResizeObserver(redraw).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}

/**
 * Gives a function that takes new data. `draw(context, width, height, data)` paints it, and returns
 * a function that describes the point (x, y) for `readout`.
 */
export function drawing(canvas, readout, draw) {
  let data, describe;
  function redraw() {
    const { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = FONT;
    describe = data && width ? draw(context, width, height, data) : null;
  }
  onThemeOrSize(canvas, redraw);
  for (const type of ["pointerdown", "pointermove"]) {
    canvas.addEventListener(type, (event) => say(readout, describe?.(event.offsetX, event.offsetY)));
  }
  // A finger leaves as soon as it is lifted, and what it asked for is yet to be read.
  canvas.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || say(readout, ""));
  return (fresh) => {
    if (fresh === data) return;
    data = fresh;
    canvas.parentElement.hidden = !data;
    redraw();
  };
}
