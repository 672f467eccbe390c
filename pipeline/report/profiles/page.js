// Draws the timeline. Times are in microseconds, and names only ever reach the page as text.
"use strict";

const LABELS = 120, AXIS = 22, ROW = 22, GAP = 6, ACTIVITY = 16, MOST_ROWS = 8, SHORTEST = 1;

function timeText(time, step = time / 100) {
  const [unit, scale] = time >= 1e6 ? ["s", 1e6] : time >= 1e3 ? ["ms", 1e3] : ["µs", 1];
  const digits = Math.min(7, Math.max(0, Math.ceil(-Math.log10(step / scale) - 1e-9)));
  return time ? `${(time / scale).toFixed(digits)} ${unit}` : "0";
}

function showTimeline(canvas, data) {
  const pen = canvas.getContext("2d");
  const pointed = document.getElementById("pointed");
  const hint = pointed.textContent;
  const end = Math.max(data.end, SHORTEST);
  const rowOf = (span) => Math.min(span[4], MOST_ROWS - 1);
  const nameOf = (span) => data.steps[span[2]][0] || `step ${span[2]}`;

  const tracks = data.tracks.map((name, number) => ({ name, rows: 1, shares: data.activity.shares[number] }));
  for (const span of data.spans) tracks[span[3]].rows = Math.max(tracks[span[3]].rows, rowOf(span) + 1);
  let height = AXIS;
  for (const track of tracks) {
    track.top = height + GAP / 2;
    height += track.rows * ROW + GAP + (track.shares.length ? ACTIVITY : 0);
    track.bottom = height;
  }
  const { start: periodsStart, period } = data.activity;
  const periodAt = (time) => Math.floor((time - periodsStart) / period);
  for (const track of tracks) track.kept = new Uint8Array(track.shares.length);
  for (const [start, length, , track] of data.spans) {
    tracks[track].kept.fill(1, Math.max(0, periodAt(start)), periodAt(start + length) + 1);
  }
  const topOf = (span) => tracks[span[3]].top + rowOf(span) * ROW;

  let from = 0, to = end, selection = null;
  const xOf = (time) => LABELS + ((time - from) / (to - from)) * (canvas.clientWidth - LABELS);
  const timeAt = (x) => from + ((x - LABELS) / (canvas.clientWidth - LABELS)) * (to - from);

  function show(start, stop) {
    const length = Math.min(end, Math.max(SHORTEST, stop - start));
    from = Math.max(0, Math.min(end - length, start));
    to = from + length;
    draw();
  }

  function zoom(factor) {
    // A long run keeps only stretches of spans, so close in on one of them.
    const middle = (from + to) / 2, half = ((to - from) * factor) / 2;
    const distance = (span) => Math.max(0, span[0] - middle, middle - span[0] - span[1]);
    const nearest = data.spans.reduce((best, span) => (distance(span) < distance(best) ? span : best));
    const centre = distance(nearest) > half / 2 ? nearest[0] : middle;
    show(centre - half, centre + half);
  }

  function drawAxis(colour) {
    const rough = ((to - from) * 110) / (canvas.clientWidth - LABELS);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
    for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
      pen.fillStyle = colour("rule");
      pen.fillRect(Math.floor(xOf(tick * step)), 4, 1, height);
      pen.fillStyle = colour("soft");
      pen.fillText(timeText(tick * step, step), xOf(tick * step) + 4, 10);
    }
  }

  function drawActivity(colour) {
    const bars = new Path2D(), omitted = new Path2D();
    for (const track of tracks) {
      track.shares.forEach((share, number) => {
        const left = xOf(periodsStart + number * period), width = xOf(periodsStart + (number + 1) * period) - left;
        bars.rect(left, track.bottom - 1, width, -share * ACTIVITY);
        if (share && !track.kept[number]) omitted.rect(left, track.top, width, track.rows * ROW - 2);
      });
    }
    pen.fillStyle = colour("omitted");
    pen.fill(omitted);
    pen.fillStyle = colour("activity");
    pen.fill(bars);
  }

  function drawSpans(colour) {
    let drawn = 0;
    for (const span of data.spans) {
      if (span[0] > to || span[0] + span[1] < from) continue;
      const left = Math.max(LABELS, xOf(span[0])), top = topOf(span);
      const width = Math.min(canvas.clientWidth, xOf(span[0] + span[1])) - left;
      pen.fillStyle = colour(data.steps[span[2]][1]);
      // Spans thinner than a pixel add up to a shade that shows how dense they are.
      pen.fillRect(left, top, width > 3 ? width - 1 : Math.max(width, data.spans.length > 2000 ? 0.1 : 1), ROW - 2);
      if (width > 30) {
        const name = nameOf(span), letters = Math.floor((width - 8) / 6.7);
        pen.fillStyle = "#0b1018";
        pen.fillText(name.length > letters ? `${name.slice(0, letters - 1)}…` : name, left + 4, top + ROW / 2 - 1);
      }
      drawn++;
    }
    return drawn;
  }

  function draw() {
    const style = getComputedStyle(canvas), colours = {};
    const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px ui-monospace, Menlo, Consolas, monospace";
    pen.textBaseline = "middle";
    drawAxis(colour);
    drawActivity(colour);
    canvas.dataset.drawn = drawSpans(colour);
    pen.clearRect(0, 0, LABELS, height);
    for (const track of tracks) {
      pen.fillStyle = colour("ink");
      pen.fillText(track.name, 0, track.top + ROW / 2 - 1);
      pen.fillStyle = colour("rule");
      pen.fillRect(0, track.bottom - 1, canvas.clientWidth, 1);
    }
    if (selection) {
      pen.fillStyle = "#4a8be044";
      pen.fillRect(selection[0], 0, selection[1] - selection[0], height);
    }
  }

  function describe(x, y) {
    const distance = (span) => Math.max(0, xOf(span[0]) - x, x - xOf(span[0] + span[1]));
    const near = data.spans.filter((span) => y >= topOf(span) && y < topOf(span) + ROW && distance(span) < 3);
    if (!near.length) return hint;
    const span = near.reduce((best, other) => (distance(other) < distance(best) ? other : best));
    const critical = data.steps[span[2]][2] ? ", on the critical path" : "";
    return `${nameOf(span)}: ${timeText(span[1])}, from ${timeText(span[0], span[1] / 10)}${critical}`;
  }

  canvas.addEventListener("pointerdown", (event) => {
    selection = [event.offsetX, event.offsetX];
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (selection) {
      selection[1] = event.offsetX;
      draw();
    } else {
      pointed.textContent = describe(event.offsetX, event.offsetY);
    }
  });
  for (const type of ["pointerup", "pointercancel"]) {
    canvas.addEventListener(type, () => {
      const [left, right] = (selection ?? [0, 0]).sort((a, b) => a - b);
      selection = null;
      if (type === "pointerup" && right - left > 3) show(timeAt(left), timeAt(right));
      else draw();
    });
  }
  canvas.addEventListener("keydown", (event) => {
    const shift = ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] * (to - from)) / 4;
    if (shift) show(from + shift, to + shift);
  });
  document.getElementById("closer").addEventListener("click", () => zoom(1 / 4));
  document.getElementById("farther").addEventListener("click", () => zoom(4));
  document.getElementById("whole").addEventListener("click", () => show(0, end));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  addEventListener("resize", draw);
  draw();
}

if (document.getElementById("spans")) {
  showTimeline(document.getElementById("tracks"), JSON.parse(document.getElementById("spans").textContent));
}
