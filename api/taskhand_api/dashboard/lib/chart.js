// A bar chart over time. The pointer or the arrow keys show an interval's figures.

import { each, h } from "./dom.js";
import { card } from "./parts.js";

/** Each series is { label, tone, value(interval) }. They are stacked, or with `overlaid` drawn in front of each other. */
export function chart(title, intervals, series, { format, overlaid = false, least = 2 }) {
  const values = intervals.map((interval) => series.map(({ value }) => value(interval)));
  const heights = values.map((parts) => (overlaid ? Math.max(...parts) : parts.reduce((a, b) => a + b)));
  const top = roundUp(Math.max(...heights) || least, least);
  const time = timeFormat(intervals);

  function column(interval, index) {
    const lines = series.map(({ label }, n) => `${label} ${format(values[index][n])}`);
    const bar = ({ tone }, n) =>
      values[index][n] > 0 &&
      h("i", { class: tone, style: { height: `${(100 * values[index][n]) / top}%` } });
    const tip = h(
      ".tip",
      { class: index > intervals.length / 2 && "left" },
      h("b", time(interval)),
      lines.join("\n"),
    );
    const attributes = { role: "img", "aria-label": [time(interval), ...lines].join(", "), onkeydown };
    return h(
      ".column",
      { ...attributes, tabindex: index === intervals.length - 1 ? 0 : -1 },
      series.map(bar),
      tip,
    );
  }

  const legend =
    series.length > 1 && series.map(({ label, tone }) => h("span.legend", { class: tone }, label));
  const ticks = [0, Math.floor(intervals.length / 2)].map((index) => time(intervals[index]));
  const scale = h(".scale", each("span", [format(top), format(top / 2), "0"]));
  const plot = h(".plot", { class: overlaid && "overlaid" }, intervals.map(column));
  return card(title, h(".chart", scale, plot, h(".times", each("span", [...ticks, "now"]))), legend);
}

function onkeydown(event) {
  const side = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
  event.currentTarget[side]?.focus();
}

/** A top for the scale whose half is a round number too. */
function roundUp(value, least) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Math.max(least, [1, 2, 4, 6, 8, 10].find((step) => step * power >= value) * power);
}

function timeFormat(intervals) {
  const spansDays = new Date(intervals.at(-1).start_at) - new Date(intervals[0].start_at) > 86400_000;
  const day = spansDays && { month: "short", day: "numeric" };
  const formatter = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", ...day });
  return (interval) => formatter.format(new Date(interval.start_at));
}
