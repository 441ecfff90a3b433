// Draws each figure from the JSON beside it.
const COLOURS = ["#1769c2", "#e8762c", "#2b9a66", "#8e5bc4", "#d1435b", "#7d8b99", "#c9a11b", "#1aa7b8"];
const GRID = "#e9edf1";

// Plotly reads tags in its labels, and names come from users' files.
const text = (value) =>
  typeof value === "string" ? value.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;") : value;
const axis = (title) => ({ title: { text: text(title) }, gridcolor: GRID, zerolinecolor: GRID, automargin: true });

function lines(panel, view) {
  const traces = view.flatMap((series, at) => {
    const color = COLOURS[at % COLOURS.length];
    const shared = { x: series.x.map(text), mode: "lines", legendgroup: String(at) };
    const edge = { ...shared, line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
    const band = series.lower
      ? [{ ...edge, y: series.lower }, { ...edge, y: series.upper, fill: "tonexty", fillcolor: color + "2e" }]
      : [];
    const dash = at < COLOURS.length ? "solid" : "dot";
    const mode = series.x.length > 15 ? "lines" : "lines+markers";
    return [...band, { ...shared, mode, y: series.y, name: text(series.name), line: { color, dash, width: 1.7 } }];
  });
  return [traces, { xaxis: axis(panel.x_label), yaxis: axis(panel.y_label), hovermode: "x unified" }];
}

function bars(panel, view) {
  // Many long names read best down the side.
  const sideways = view.some((series) => series.x.some((name) => String(name).length > 14));
  const [along, across] = sideways ? "yx" : "xy";
  const traces = view.map((series, at) => ({
    type: "bar", orientation: sideways ? "h" : "v", [along]: series.x.map(text), [across]: series.y,
    name: text(series.name), marker: { color: COLOURS[at % COLOURS.length] },
  }));
  const names = { ...axis(sideways ? "" : panel.x_label), type: "category" };
  if (sideways) Object.assign(names, { range: [Math.min(view[0].x.length, 15) - 0.5, -0.5], dtick: 1 });
  return [traces, { [along + "axis"]: names, [across + "axis"]: axis(panel.y_label), dragmode: "pan" }];
}

function heatmap(panel) {
  const labels = panel.labels.map(text);
  const trace = { type: "heatmap", x: labels, y: labels, z: panel.values, zmin: -1, zmax: 1, colorscale: [[0, COLOURS[1]], [0.5, "#fff"], [1, COLOURS[0]]], colorbar: { thickness: 10 } };
  const side = { type: "category", automargin: true, tickfont: { size: 10 } };
  return [[trace], { xaxis: { ...side, visible: false }, yaxis: { ...side, autorange: "reversed" } }];
}

function map(panel, view) {
  const traces = [...panel.base, ...view].map((layer) => ({
    // One trace a layer, with a null between its paths, keeps a whole city quick to draw.
    x: layer.paths.flatMap((path) => [...path.map((point) => point[0]), null]),
    y: layer.paths.flatMap((path) => [...path.map((point) => point[1]), null]),
    hovertext: layer.labels?.flatMap((label, at) => Array(layer.paths[at].length + 1).fill(text(label))),
    hoverinfo: layer.labels ? "text" : "skip",
    mode: layer.paths.every((path) => path.length === 1) ? "markers" : "lines",
    name: text(layer.name),
    line: { color: layer.colour, width: layer.width },
    marker: { color: layer.colour, size: 6 + layer.width },
  }));
  const focus = (view.length ? view : panel.base).flatMap((layer) => layer.paths.flat());
  const [x, y] = [0, 1].map((side) => {
    const values = focus.map((point) => point[side]).sort((a, b) => a - b);
    const margin = 0.002 + 0.05 * (values.at(-1) - values[0]);
    return [values[0] - margin, values.at(-1) + margin];
  });
  const scaleratio = 1 / Math.cos((y[0] * Math.PI) / 180);
  return [traces, {
    xaxis: { visible: false, range: x },
    yaxis: { visible: false, range: y, scaleanchor: "x", scaleratio },
    margin: { l: 0, r: 0, t: 30, b: 0 }, dragmode: "pan",
  }];
}

function draw(plot) {
  const panel = JSON.parse(plot.nextElementSibling.textContent);
  const views = panel.views ?? [];
  const show = (at) => {
    const [traces, layout] = { lines, bars, heatmap, map }[panel.kind](panel, views[at]?.[1] ?? []);
    Plotly.react(plot, traces, {
      font: { family: "system-ui, sans-serif", size: 12, color: "#1b2733" },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
      margin: { l: 50, r: 10, t: 20, b: 40 },
      ...layout,
    }, { responsive: true, displayModeBar: panel.kind === "map" ? "hover" : false, modeBarButtons: [["zoomIn2d", "zoomOut2d", "autoScale2d"]], displaylogo: false });
  };
  if (views.length > 1) {
    const picker = document.createElement("select");
    picker.setAttribute("aria-label", panel.title);
    picker.append(...views.map(([name]) => new Option(name)));
    picker.onchange = () => show(picker.selectedIndex);
    plot.before(picker);
  }
  show(0);
}

// One at a time, so that the page can be read while those further down are drawn.
document.querySelectorAll(".plot").forEach((plot) => setTimeout(draw, 0, plot));
