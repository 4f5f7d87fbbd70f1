// When the server says that something changed, fetch this page again and swap the parts marked
// data-live. The server stays the only place where a page is drawn.

const REST_MS = 3000;
const RETRY_MS = 10000;
// Other people's decisions and the passing of time send no event.
const AT_LEAST_EVERY_MS = 60000;

const button = document.getElementById("live");
let source = null;
let wanted = false;
let busy = false;
let pressed = false;

const isPaused = () => sessionStorage.getItem("paused") === "true";
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

function show(state) {
  button.textContent = state;
  button.className = state.toLowerCase();
}

function isInUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(part, true);
  return selected || part.querySelector("[data-edited], form:focus-within, :focus-visible");
}

function swap(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh || isInUse(part)) continue;
    for (const open of part.querySelectorAll("details[open]")) {
      page.getElementById(open.id)?.toggleAttribute("open", true);
    }
    if (!fresh.isEqualNode(part)) part.replaceWith(fresh);
  }
}

async function load() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  // The session has ended or the customer was erased: their data must leave the screen.
  if (response.redirected || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(`The page came back with status ${response.status}.`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  while (pressed) await sleep(100); // Else a link could move from under a click.
  if (source) swap(page);
}

async function refresh() {
  wanted = true;
  if (busy) return;
  busy = true;
  while (wanted && source) {
    wanted = false;
    await load().catch(() => (wanted = true));
    await sleep(REST_MS);
  }
  busy = false;
}

// A hidden tab lets go of its stream, since a browser allows a site only six connections.
function connect() {
  source?.close();
  source = null;
  if (isPaused() || document.hidden) return show("Paused");
  const stream = (source = new EventSource(button.dataset.events));
  stream.addEventListener("score", refresh);
  stream.addEventListener("book", refresh);
  stream.onopen = () => {
    if (button.className === "offline") refresh();
    show("Live");
  };
  stream.onerror = async () => {
    show("Offline");
    if (stream.readyState !== EventSource.CLOSED) return; // The browser is trying again.
    refresh();
    await sleep(RETRY_MS);
    if (source === stream) connect();
  };
}

function resume() {
  connect();
  refresh();
}

button.addEventListener("click", () => {
  sessionStorage.setItem("paused", !isPaused());
  resume();
});
document.addEventListener("visibilitychange", resume);
addEventListener("input", ({ target }) => target.toggleAttribute("data-edited", true));
addEventListener("pointerdown", ({ button }) => (pressed = button === 0));
for (const release of ["pointerup", "pointercancel"]) {
  addEventListener(release, () => (pressed = false));
}
setInterval(refresh, AT_LEAST_EVERY_MS);
button.hidden = false;
connect();
