// Draws a job's charts into the page's `.drawing` elements. `data` comes from page.py.
const LEVELS = 254, GAP = 255, RIGHT = 12, AXIS = 24;
const painters = [];
const css = name => getComputedStyle(document.body).getPropertyValue(name).trim();

function add(parent, tag, style = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.style.cssText = style;
  element.textContent = text;
  return element;
}

const tip = add(document.body, "div", `position: fixed; display: none; pointer-events: none; padding: 5px 9px;
  font-size: 13px; white-space: pre; background: var(--ink); color: var(--card); border-radius: 5px`);

function onHover(canvas, describe) {
  canvas.onpointermove = event => {
    tip.textContent = describe(event) ?? "";
    tip.style.display = tip.textContent ? "block" : "none";
    tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)) + "px";
    tip.style.top = event.clientY + 16 + "px";
  };
  canvas.onpointerleave = () => { tip.style.display = "none"; };
}

function surface(canvas, height) {
  canvas.style.cssText = `display: block; width: 100%; height: ${height}px`;
  const width = canvas.clientWidth, pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
  return [pen, width];
}

function label(pen, text, x, y, align, colour = css("--soft")) {
  Object.assign(pen, { textAlign: align, fillStyle: colour });
  pen.fillText(text, x, y);
}

function clock(seconds) {
  const s = Math.round(seconds), two = n => String(Math.floor(n)).padStart(2, "0");
  return data.seconds < 3600 ? `${Math.floor(s / 60)}:${two(s % 60)}` : `${Math.floor(s / 3600)}h${two(s / 60 % 60)}`;
}

// The divisor and the name of the unit that suits values up to `top`.
function unitFor(unit, top) {
  if (unit === "W" && top >= 2000) return [1000, "kW"];
  if (!unit.startsWith("MiB") || !top) return [1, unit];
  const power = Math.max(-1, Math.min(2, Math.floor(Math.log2(top) / 10)));
  return [1024 ** power, "KMGT"[power + 1] + unit.slice(1)];
}

const figure = value => value.toLocaleString("en", { maximumSignificantDigits: 3 });

function amount(value, unit) {
  const [divisor, name] = unitFor(unit, value);
  return Number.isNaN(value) ? "not running" : `${figure(value / divisor)} ${name}`;
}

function timeAxis(pen, left, width, y) {
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
  const least = data.seconds / Math.max(2, (width - left) / 80);
  const step = steps.find(each => each >= least) ?? Math.ceil(least / 86400) * 86400;
  for (let t = 0; t <= data.seconds; t += step) {
    const x = left + t / data.seconds * (width - left - RIGHT);
    label(pen, clock(t), x, y + AXIS / 2 + 2, x > width - 24 ? "right" : "center");
  }
}

function binAt(event, left) {
  const bin = Math.floor((event.offsetX - left) / (event.target.clientWidth - left - RIGHT) * data.bins);
  return bin >= 0 && bin < data.bins ? bin : null;
}

const timeOf = bin => clock((bin + 0.5) * data.seconds / data.bins);

function lineChart(canvas, lines, unit, { requested = 0, left = 52, height = 210 } = {}) {
  const [pen, width] = surface(canvas, height), upper = 30, lower = height - AXIS;
  const peak = Math.max(0, ...lines.flatMap(line => [...line.values].filter(value => value > 0)));
  // A request far above the use would flatten the line, so it is then only named.
  const drawn = requested && requested < 12 * peak ? requested : 0;
  const [divisor, name] = unitFor(unit, Math.max(peak, drawn));
  const most = Math.max(peak, drawn) / divisor || 1, decade = 10 ** Math.floor(Math.log10(most / 4));
  const step = [1, 2, 5, 10].map(n => n * decade).find(each => each >= most / 4.5), ticks = Math.ceil(most / step);
  const x = bin => left + bin / data.bins * (width - left - RIGHT);
  const y = value => lower - value / divisor / (ticks * step) * (lower - upper);
  for (let tick = 0; tick <= ticks; tick++) {
    pen.fillStyle = css("--line");
    pen.fillRect(left, Math.round(y(tick * step * divisor)), width - left - RIGHT, 1);
    label(pen, figure(tick * step), left - 8, y(tick * step * divisor), "right");
  }
  label(pen, name, left - 8, 10, "right");
  timeAxis(pen, left, width, lower);
  for (const { values, colour, fill } of lines) {
    const path = new Path2D(), area = new Path2D();
    values.forEach((value, bin) => {
      if (Number.isNaN(value)) return;
      path[bin && !Number.isNaN(values[bin - 1]) ? "lineTo" : "moveTo"](x(bin), y(value));
      path.lineTo(x(bin + 1), y(value));
      area.rect(x(bin), y(value), x(1) - left, lower - y(value));
    });
    Object.assign(pen, { fillStyle: colour + "26", strokeStyle: colour, lineWidth: 1.6 });
    if (fill) pen.fill(area);
    pen.stroke(path);
  }
  const legend = lines.map(line => ["━ " + line.name, line.colour]);
  if (requested) legend.push([`${drawn ? "╍ " : ""}${amount(requested, unit)} requested`, palette[3]]);
  let place = left + 8;
  for (const [text, colour] of legend) {
    label(pen, text, place, 10, "left", colour);
    place += pen.measureText(text).width + 18;
  }
  if (drawn) {
    pen.setLineDash([6, 4]);
    pen.strokeStyle = palette[3];
    pen.stroke(new Path2D(`M${left} ${y(drawn)}H${width - RIGHT}`));
  }
  onHover(canvas, event => {
    const bin = binAt(event, left);
    return bin === null ? null : [timeOf(bin), ...lines.map(l => `${l.name}: ${amount(l.values[bin], unit)}`)].join("\n");
  });
}

function total(element, ...keys) {
  const canvas = add(element, "canvas"), present = keys.filter(key => key in data.totals);
  const lines = present.map((key, index) => ({
    name: present.length > 1 ? data.metrics[key].title : "Used", values: data.totals[key], colour: palette[index], fill: true,
  }));
  painters.push(() => lineChart(canvas, lines, data.metrics[keys[0]].unit, { requested: data.requested[keys[0]] }));
}

function unpack({ tops, levels }) {
  const bytes = atob(levels);
  const rows = tops.map((top, row) => Float32Array.from({ length: data.bins }, (_, bin) => {
    const level = bytes.charCodeAt(row * data.bins + bin);
    return level === GAP ? NaN : level / LEVELS * top;
  }));
  const median = Float32Array.from({ length: data.bins }, (_, bin) => {
    const running = Float32Array.from(rows, row => row[bin]).filter(value => !Number.isNaN(value)).sort();
    return running[running.length >> 1] ?? NaN;
  });
  return { rows, median, top: tops.reduce((a, b) => Math.max(a, b), 0) };
}

const RAMP = [[234, 241, 250], [128, 174, 222], [59, 116, 196], [20, 42, 94]];
function shade(share) {
  const place = Math.min(share, 0.9999) * (RAMP.length - 1), low = Math.floor(place);
  return RAMP[low].map((channel, i) => channel + (RAMP[low + 1][i] - channel) * (place - low));
}

function grid(element, kind) {
  const { names, marked, metrics, total } = data.grids[kind], unpacked = {};
  const control = `font: inherit; font-size: 13px; padding: 3px 10px; border: 1px solid var(--line); border-radius: 5px;
    background: var(--card); color: var(--ink); cursor: pointer`;
  const bar = add(element, "div", "display: flex; flex-wrap: wrap; gap: 6px; align-items: center; margin: 8px 0");
  let metric = Object.keys(metrics)[0], chosen = marked[0] ?? 0;
  const buttons = Object.keys(metrics).map(key => {
    const button = add(bar, "button", control, data.metrics[key].title);
    button.onclick = () => { metric = key; paint(); };
    return [key, button];
  });
  const picker = add(bar, "select", control);
  picker.ariaLabel = `One of the ${kind}`;
  picker.append(...names.map(name => new Option(name)));
  picker.onchange = () => { chosen = picker.selectedIndex; paint(); };
  const scale = add(bar, "span", "margin-left: auto; font-size: 13px; color: var(--soft)", "0 ");
  add(scale, "span", `display: inline-block; width: 90px; height: 10px;
    background: linear-gradient(90deg, ${RAMP.map(colour => `rgb(${colour})`)})`);
  const scaleTop = add(scale, "span"), map = add(element, "canvas"), detail = add(element, "canvas");
  if (total > names.length) add(element, "p", "", `This shows ${figure(names.length)} of ${total.toLocaleString("en")} ${kind}.`);

  function paint() {
    const { rows, median, top } = unpacked[metric] ??= unpack(metrics[metric]), unit = data.metrics[metric].unit;
    for (const [key, button] of buttons) {
      button.ariaPressed = key === metric;
      Object.assign(button.style, key === metric ? { background: palette[0], color: "#fff" } : { background: "var(--card)", color: "var(--ink)" });
    }
    picker.selectedIndex = chosen;
    scaleTop.textContent = " " + amount(top, unit);
    const height = Math.min(360, names.length * 18), [pen, width] = surface(map, height + AXIS), pitch = height / names.length;
    const widest = Math.max(...[names[0], names.at(-1)].map(name => pen.measureText(name).width));
    const left = Math.min(width / 3, Math.max(52, widest + 24));
    // Where rows share a line of pixels it shows the one furthest from the median, so that none is lost in a blur.
    const lines = Math.min(names.length, height), image = new ImageData(data.bins, lines), shown = [];
    const distance = row => rows[row].reduce((sum, value, bin) => sum + (Math.abs(value - median[bin]) || 0), 0);
    for (let line = 0; line < lines; line++) {
      const first = Math.floor(line * names.length / lines), count = Math.floor((line + 1) * names.length / lines) - first;
      const distances = Array.from({ length: count }, (_, i) => distance(first + i));
      shown.push(first + distances.indexOf(Math.max(...distances)));
      rows[shown[line]].forEach((value, bin) => {
        if (!Number.isNaN(value)) image.data.set([...shade(value / (top || 1)), 255], 4 * (line * data.bins + bin));
      });
    }
    const buffer = new OffscreenCanvas(data.bins, lines);
    buffer.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(buffer, left, 0, width - left - RIGHT, height);
    timeAxis(pen, left, width, height);
    pen.fillStyle = css("--card");
    if (pitch >= 8) names.forEach((_, row) => pen.fillRect(left, Math.round(row * pitch), width, 1));
    const stride = Math.ceil(17 / pitch);
    for (let row = stride >> 1; row < names.length; row += stride) {
      label(pen, names[row], left - 12, (row + 0.5) * pitch, "right", css(row === chosen ? "--ink" : "--soft"));
    }
    pen.fillStyle = palette[3];
    for (const row of marked) pen.fillRect(left - 7, row * pitch + 1, 4, Math.max(2, pitch - 1));
    Object.assign(pen, { strokeStyle: palette[1], lineWidth: 2 });
    pen.strokeRect(left, chosen * pitch + 1, width - left - RIGHT, Math.max(1, pitch - 1));

    const rowAt = event => shown[Math.floor(event.offsetY / height * lines)];
    map.style.cursor = "pointer";
    map.onclick = event => { chosen = rowAt(event) ?? chosen; paint(); };
    onHover(map, event => {
      const row = rowAt(event), bin = binAt(event, left);
      return row === undefined || bin === null ? null : `${names[row]}\n${timeOf(bin)}: ${amount(rows[row][bin], unit)}`;
    });
    const beside = [
      { name: `Median of running ${kind}`, values: median, colour: palette[6] },
      { name: names[chosen], values: rows[chosen], colour: palette[1], fill: true },
    ];
    lineChart(detail, beside, unit, { left, height: 160 });
  }
  painters.push(paint);
}

for (const element of document.querySelectorAll(".drawing")) {
  const [kind, ...words] = element.dataset.drawing.split(" ");
  ({ total, grid })[kind](element, ...words);
}
const paintAll = () => painters.forEach(painter => painter());
paintAll();
addEventListener("resize", paintAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paintAll);
