// Draws /status once a second, over the history from /traffic. What the daemon reports only ever becomes text
// nodes, never markup.

const pollInterval = 1000;
const pollTimeout = 5000;
// A plot spans this many milliseconds, once the daemon has run that long.
const plotSpan = 3_600_000;
const shortestPlotSpan = 20_000;
const historyInterval = 30_000;
// The daemon has a point every 10 s, so a longer gap is a time of which it knows nothing.
const longestGap = 35_000;
const fewestEventsShown = 12;

const tones = {
  healthy: "good", degraded: "caution", unsteady: "caution", "cannot serve": "caution",
  alive: "good", ready: "good", holder: "accent",
  unverified: "caution", unready: "caution",
  down: "bad", missing: "bad", blocked: "bad",
  established: "good", up: "good", "in use": "good", connecting: "caution", "cannot announce": "caution", "not in use": "bad",
};

// Building nodes

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const badge = (word) => el("span", `badge ${tones[word] ?? ""}`, word);

// patch makes old's children look like next's, touching only what differs, so
// that a reader's selection survives a refresh.
function patch(old, next) {
  const wanted = [...next.childNodes];
  wanted.forEach((child, i) => {
    const current = old.childNodes[i];
    if (!current) old.append(child);
    else if (current.cloneNode().isEqualNode(child.cloneNode())) patch(current, child);
    else current.replaceWith(child);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

// Wording

const count = (n) => n.toLocaleString("en");

function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; n >= 1000 && unit < units.length - 1; unit++) n /= 1024;
  return `${n.toFixed(unit > 0 && n < 10 ? 1 : 0)} ${units[unit]}`;
}

function age(time, now) {
  const seconds = Math.max(0, Math.floor((now - Date.parse(time)) / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} days`;
}

const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}`;
const serving = (backend) => backend.state === "ready" || backend.state === "unverified";

// Traffic

// history has the daemon's points and live has this page's, for each service and backend by keyOf.
let history = new Map();
let live = new Map();
const keyOf = (service, backend) => JSON.stringify([service, backend ?? ""]);

function record(status, time) {
  const next = new Map();
  const sample = (key, total, connections) => {
    const samples = (live.get(key) ?? []).filter((s) => time - s.time <= 4 * historyInterval);
    const last = samples.at(-1);
    // Each node counts its own totals, so they cannot be compared across a failover.
    const comparable = last?.source === status.servicesSeenBy && total >= last.total;
    const rate = comparable ? (total - last.total) * 1000 / (time - last.time) : undefined;
    next.set(key, [...samples, { time, source: status.servicesSeenBy, total, rate, connections }]);
  };
  for (const service of status.services) {
    let sum = 0;
    for (const backend of service.backends) {
      const total = backend.bytesSent + backend.bytesReceived;
      sample(keyOf(service.name, backend.address), total, backend.connections);
      sum += total;
    }
    sample(keyOf(service.name), sum, service.connections);
  }
  live = next;
}

function samplesOf(service, backend) {
  const key = keyOf(service.name, backend?.address);
  const past = history.get(key) ?? [];
  const end = past.at(-1)?.time ?? 0;
  return [...past, ...live.get(key).filter((s) => s.time > end)];
}

// axisOf gives every plot the same times, so that events line up with all of them.
function axisOf(status, now) {
  const first = Math.min(now, ...status.services.map((service) => samplesOf(service)[0]?.time ?? now),
    ...status.events.map((event) => Date.parse(event.time)).filter((time) => now - time <= plotSpan));
  const span = Math.min(plotSpan, Math.max(shortestPlotSpan, now - first));
  return { now, span, x: (time) => Math.min(100, 100 - 100 * (now - time) / span).toFixed(2) };
}

const peakOf = (samples, field) => Math.max(0, ...samples.map((s) => s[field] ?? 0));

function plot(axis, samples, field, peak = peakOf(samples, field), marks = []) {
  const runs = [];
  for (const s of samples.filter((s) => s[field] !== undefined && axis.now - s.time <= axis.span)) {
    if (!runs.length || s.time - runs.at(-1).at(-1).time > longestGap) runs.push([]);
    runs.at(-1).push(s);
  }
  const shapes = runs.flatMap((run) => {
    const line = run.map((s) => `${axis.x(s.time)},${(29 - 26 * s[field] / (peak || 1)).toFixed(2)}`).join(" ");
    const area = `${axis.x(run[0].time)},30 ${line} ${axis.x(run.at(-1).time)},30`;
    return [svg("polygon", { points: area }), svg("polyline", { points: line })];
  });
  return svg("svg", { class: "plot", viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" }, ...shapes, ...marks);
}

function eventMarks(axis, events) {
  return events.filter((event) => axis.now - Date.parse(event.time) <= axis.span).map((event) => {
    const x = axis.x(Date.parse(event.time));
    return svg("line", { class: "mark", x1: x, x2: x, y1: 0, y2: 30 }, svg("title", {}, `${clock(event.time)} ${event.message}`));
  });
}

const axisLabels = (axis) => el("p", "axis faint", el("span", "", clock(axis.now - axis.span)), el("span", "", clock(axis.now - axis.span / 2)), el("span", "", "now"));

function rateOf(samples) {
  const rate = samples.findLast((s) => s.rate !== undefined)?.rate;
  return rate === undefined ? "–" : `${bytes(rate)}/s`;
}

// Sections

const card = (className, title, ...body) => el("section", `card ${className}`, el("h2", "", title), ...body);

function table(columns, rows) {
  const head = el("tr", "", columns.map(([title, className]) => el("th", className, title)));
  const body = rows.map((cells) => el("tr", "", cells.map((cell, i) => el("td", columns[i][1], cell))));
  return el("table", "", el("thead", "", head), el("tbody", "", body));
}

function notices(status) {
  return [
    ...status.outages.map((outage) => el("p", "notice bad", `${sentence(outage)}.`)),
    ...status.members.filter((m) => m.name === status.holder && m.lacksVIP)
      .map((m) => el("p", "notice caution", `Nobody holds ${m.lacksVIP.join(", ")}, since ${m.name} does not have it in its config.`)),
    ...status.warnings.map((w) => el("p", "notice caution", el("code", "", w.code), " ", w.message)),
  ];
}

function vipCard(status, now) {
  if (status.role === "none") return null;
  const since = status.holderSince ? ` for ${age(status.holderSince, now)}` : "";
  return card("vip", "Virtual IP",
    status.vip.map((vip) => el("p", "figure", vip)),
    el("p", "holder", status.holder ? ["Held by ", el("strong", "", status.holder), since] : "Not held"),
    el("p", "faint", status.holderReason),
    el("p", "faint", `Steered by ${status.steering}`, status.interface && ` on ${status.interface}`));
}

// The shared hash leaves out a node's own keys. Older versions do not have one.
const configDiffers = (member, config) => member.sharedConfigHash && config.sharedHash
  ? member.sharedConfigHash !== config.sharedHash : member.configHash !== config.hash;

function membersCard(status) {
  if (status.role === "none") return null;
  const rows = status.members.map((m) => [
    [el("strong", "", m.name || m.address), m.name && el("span", "detail", m.address)],
    [badge(m.state), m.name && m.name === status.holder && badge("holder"), m.drained && badge("drained"),
      (m.noBackend || m.unreachable) && badge("cannot serve"), m.unsteady && badge("unsteady"),
      m.route === "backup" && badge("backup route"), m.route === "failing" && badge("cannot announce")],
    m.version,
    el("code", m.configHash && configDiffers(m, status.config) ? "differs" : "", m.configHash),
  ]);
  return card("members", "Members", table([["Node", ""], ["State", ""], ["Version", ""], ["Config", "wide"]], rows));
}

const useBadge = (forwarded) => forwarded !== undefined && badge(forwarded ? "in use" : "not in use");

function routingCard(status, now) {
  const routing = status.routing;
  if (!routing) return null;
  const rows = (routing.sessions ?? []).map((s) => [
    [el("strong", "", s.router), el("span", "detail", `AS ${s.as}, from AS ${s.localAS}`)],
    [badge(s.state), el("span", "reason", s.reason || s.since && `for ${age(s.since, now)}`)],
    s.bfd ? badge(s.bfd) : "off",
    [useBadge(s.forwarded), el("span", "reason", s.announced.join(", ") || "nothing")],
  ]);
  const how = routing.table ? `in table ${routing.table} with protocol ${routing.protocol}` : "by BGP";
  return card("routing", [`Route of ${status.node}`, el("span", "faint", `${routing.route || "none"} · ${how}`), !rows.length && useBadge(routing.forwarded)],
    rows.length > 0 && table([["Router", ""], ["Session", ""], ["BFD", ""], ["Announced", ""]], rows));
}

function serviceCard(status, service, axis) {
  const samples = samplesOf(service);
  // One scale for all backends shows an uneven share.
  const peak = Math.max(...service.backends.map((b) => peakOf(samplesOf(service, b), "rate")));
  const rows = service.backends.map((b) => [
    [el("strong", "", b.address), el("span", "detail", [b.name, b.backup && "backup"].filter(Boolean).join(", "))],
    [badge(b.state), el("span", "reason", b.reason || b.forwardingReason && `relayed: ${b.forwardingReason}`)],
    count(b.connections),
    rateOf(samplesOf(service, b)),
    plot(axis, samplesOf(service, b), "rate", peak),
  ]);
  const refused = Object.values(service.refused ?? {}).reduce((sum, n) => sum + n, 0);
  const facts = [
    `port ${service.port}`,
    service.forwarding && service.forwarding !== "relay" && `forwarding ${service.forwarding}`,
    service.reachable !== undefined && (service.reachable ? "reachable" : "unreachable"),
    service.unconfirmed && "not reached yet",
    `${service.backends.filter(serving).length} of ${service.backends.length} serving`,
    service.following?.node && `listed by ${service.following.node}`,
    refused && `${count(refused)} refused`,
    status.role !== "none" && `as ${status.servicesSeenBy} sees it`,
  ];
  const gauge = (label, value, field, peakText) => el("div", "gauge",
    el("p", "", el("span", "figure", value), el("span", "faint", label), el("span", "faint peak", `peak ${peakText}`)),
    plot(axis, samples, field, undefined, eventMarks(axis, status.events)), axisLabels(axis));
  return card("service", [el("span", "name", service.name), el("span", "faint", facts.filter(Boolean).join(" · "))],
    el("div", "gauges",
      gauge("connections", count(service.connections), "connections", count(peakOf(samples, "connections"))),
      gauge("traffic", rateOf(samples), "rate", `${bytes(peakOf(samples, "rate"))}/s`)),
    table([["Backend", ""], ["State", ""], ["Open", "number"], ["Traffic", "number wide"], ["", "spark wide"]], rows));
}

// timelineCard lists every event that the plots mark, newest first, under the traffic of all services.
function timelineCard(status, axis) {
  if (!status.events.length) return null;
  const marks = eventMarks(axis, status.events);
  const items = status.events.slice(-Math.max(fewestEventsShown, marks.length)).reverse().map((event) => {
    const recent = axis.now - Date.parse(event.time) <= plotSpan;
    const time = el("time", "faint", recent ? clock(event.time) : `${age(event.time, axis.now)} ago`);
    time.title = time.dateTime = event.time;
    return el("li", "", time, el("strong", "", event.node), el("span", "", event.message));
  });
  const total = new Map();
  for (const { time, rate } of status.services.flatMap((service) => samplesOf(service))) {
    if (rate !== undefined) total.set(time, (total.get(time) ?? 0) + rate);
  }
  const samples = [...total].map(([time, rate]) => ({ time, rate })).sort((a, b) => a.time - b.time);
  return card("events", ["Timeline", el("span", "faint", "all traffic, with a line at each event")],
    el("div", "gauge", plot(axis, samples, "rate", undefined, marks), axisLabels(axis)), el("ol", "", items));
}

// The loop

function showVerdict(word, tone) {
  const node = document.querySelector("#verdict");
  if (node.textContent !== word) node.textContent = word;
  node.className = `badge ${tone}`;
  document.title = `${word} · cpvip`;
}

function draw(status, now) {
  showVerdict(sentence(status.health), tones[status.health]);
  const role = status.role === "none" ? "plain balancer" : status.role;
  patch(document.querySelector("#viewer"), el("span", "", `${status.node} · ${role} · ${status.version}`));
  const axis = axisOf(status, now);
  patch(document.querySelector("main"), el("main", "", notices(status), vipCard(status, now), membersCard(status), routingCard(status, now),
    status.services.map((service) => serviceCard(status, service, axis)), timelineCard(status, axis)));
}

let lastAnswer;
let historyFetched = -Infinity;
// Times are the daemon's, because the browser's clock may differ. Its Date header has only whole seconds.
let clockOffset;

async function get(route) {
  // fetch refuses a URL with a password, which a relative one would inherit.
  const response = await fetch(new URL(route, location.origin + location.pathname), { signal: AbortSignal.timeout(pollTimeout) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const offset = (Date.parse(response.headers.get("Date")) + 500 || Date.now()) - performance.now();
  if (!(Math.abs(offset - clockOffset) < 2000)) clockOffset = offset;
  return response.json();
}

async function poll() {
  const offline = document.querySelector("#offline");
  try {
    if (performance.now() - historyFetched >= historyInterval) {
      history = new Map((await get("traffic")).map((series) => [keyOf(series.service, series.backend), series.points]));
      historyFetched = performance.now();
    }
    const status = await get("status");
    const now = performance.now() + clockOffset;
    record(status, now);
    draw(status, now);
    lastAnswer = new Date();
    offline.hidden = true;
  } catch (error) {
    showVerdict("No answer", "bad");
    offline.textContent = `This node does not answer (${error.message}).` +
      (lastAnswer ? ` The data below is from ${lastAnswer.toLocaleTimeString()}.` : "");
    offline.hidden = false;
  }
  document.querySelector("main").classList.toggle("stale", !offline.hidden);
  setTimeout(poll, pollInterval);
}

poll();
