// Plotly, loaded when the first chart needs it, in the page's own colours.
import { h } from "./dom.js";

let loading;
export const plotly = () =>
  (loading ??= new Promise((resolve, reject) =>
    document.head.append(h("script", {
      src: "/plotly.min.js",
      onload: () => resolve(window.Plotly),
      onerror: () => { loading = null; reject(new Error("the chart library did not load")); },
    }))));

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
export const palette = () => [colour("accent"), "#d9822b", "#8a6fd6", "#d1568a"];

// Plotly reads a subset of HTML, and its own templates, in every label.
export const asText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

export const CONFIG = { responsive: true, displayModeBar: false, showTips: false };

export const baseLayout = () => ({
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
  hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") } },
  colorway: palette(),
  showlegend: false,
});

export const timeAxis = (more) => ({
  type: "date", showgrid: false, linecolor: colour("line"), automargin: true,
  spikecolor: colour("muted"), spikethickness: 1, spikemode: "across", spikedash: "dot", ...more,
});

export const valueAxis = (title, more) => ({
  title: { text: asText(title), standoff: 8 }, gridcolor: colour("line"), zeroline: false,
  fixedrange: true, automargin: true, ...more,
});

// Resolves to false if the user has left the page meanwhile.
export async function draw(element, traces, layout) {
  const Plotly = await plotly();
  if (!element.isConnected) return false;
  const margin = { l: element.clientWidth < 500 ? 56 : 68, r: 20, t: 8, b: 36 };
  await Plotly.react(element, traces, { ...baseLayout(), margin, hovermode: "x", ...layout }, CONFIG);
  return true;
}

export const chartBox = (label, size) => h(size ? `div.chart.${size}` : "div.chart", { role: "img", "aria-label": label });

export const discardCharts = (parent) =>
  parent.querySelectorAll(".js-plotly-plot").forEach((element) => window.Plotly.purge(element));
