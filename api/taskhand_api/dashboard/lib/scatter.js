// Shares from 0 to 1, each with its interval, plotted against an amount.

import { each, h } from "./dom.js";
import { percent } from "./format.js";

/** Each point is { mark, tone, label, amount, share, interval }. */
export function scatter(points, format, axis) {
  const bottom = Math.floor(10 * Math.min(...points.map(({ interval }) => interval[0]))) / 10;
  const top = Math.ceil(10 * Math.max(...points.map(({ interval }) => interval[1]))) / 10;
  const right = 1.2 * Math.max(...points.map(({ amount }) => amount)) || 1;
  const height = (share) => `${(100 * share) / (top - bottom)}%`;

  function point({ mark, tone, label, amount, share, interval: [low, high] }, index) {
    const words = `${label}: ${percent(share)} (${percent(low)} to ${percent(high)}), ${format(amount)}`;
    // Points at one amount stand side by side, or one interval would hide the other.
    const hidden = points.slice(0, index).filter((other) => Math.abs(other.amount - amount) < right / 100);
    const style = { left: `${(100 * amount) / right}%`, marginLeft: `${14 * hidden.length}px` };
    return h(
      ".point",
      { class: tone, style, role: "img", "aria-label": words },
      h("i", { style: { bottom: height(low - bottom), height: height(high - low) } }),
      h("b.mark", { style: { bottom: height(share - bottom) }, title: words }, mark),
    );
  }

  const shares = [top, (top + bottom) / 2, bottom].map((share) => `${Math.round(100 * share)}%`);
  return h(
    ".scatter",
    h(".shares", each("span", shares)),
    h(".points", points.map(point)),
    h(".amounts", each("span", ["0", axis, format(right)])),
  );
}
