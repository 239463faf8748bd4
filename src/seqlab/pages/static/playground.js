const form = document.querySelector("form");
const picker = form.querySelector("[type=file]");
const answers = document.querySelectorAll(".answer");
const byId = (id) => document.getElementById(id);
const requests = {}; // the newest of each kind; starting one drops the one before
const UNREACHABLE =
  "The server did not answer. Check that seqlab serve is still running, and open any file again.";

// A file goes with its own fields, in place of those for typing.
function settings(isForFile) {
  const values = {};
  for (const field of form.querySelectorAll("[name]")) {
    const isForTyping = field.matches("textarea, [type=checkbox]");
    if (isForFile ? isForTyping : field.closest("#upload")) continue;
    if (field.type === "checkbox") values[field.name] = field.checked;
    else if (field.type === "range" && !isOff(field)) values[field.name] = Number(field.value);
    else if (field.type !== "range" && (field.value || isForTyping)) values[field.name] = field.value;
  }
  const texts = form.querySelectorAll("textarea");
  if (!isForFile && texts.length > 1) values.text = Array.from(texts, (field) => field.value);
  return values;
}

function isOff(slider) {
  return slider.dataset.zero && slider.value === "0";
}

async function post(kind, path, body, read) {
  requests[kind]?.abort();
  const { signal } = (requests[kind] = new AbortController());
  const headers = body instanceof File ? {} : { "Content-Type": "application/json" };
  try {
    const response = await fetch(path, { method: "POST", headers, body, signal });
    if (response.ok) {
      complain("");
      await read(response);
    } else if (response.status < 500) complain((await response.json()).error.message);
    else complain("The server failed on this input. Its terminal shows why.");
  } catch {
    if (!signal.aborted) complain(UNREACHABLE);
  }
  return requests[kind].signal === signal;
}

// An answer to earlier input must not stay beside an error.
function complain(message) {
  byId("error").textContent = message;
  byId("error").hidden = !message;
  if (message) fill({});
}

// The server escapes every text in a view.
function fill(fragments) {
  for (const element of answers) {
    for (const link of element.querySelectorAll("[download]")) URL.revokeObjectURL(link.href);
    element.innerHTML = fragments[element.id] ?? "";
    element.removeAttribute("aria-busy");
    enliven(element);
  }
}

function markBusy() {
  requests.view?.abort();
  for (const element of answers) element.setAttribute("aria-busy", "true");
}

function refresh() {
  markBusy();
  const file = picker?.files[0];
  const show = async (response) => fill(await response.json());
  if (!file) return post("view", "/view", JSON.stringify(settings(false)), show);
  const { limit } = picker.dataset; // the server would hang up, which a browser cannot explain
  if (file.size > limit) return complain(`${file.name} is over ${limit / 1e6} MB. Use the seqlab command.`);
  const query = new URLSearchParams({ ...settings(true), name: file.name });
  return post("view", `/file?${query}`, file, show);
}

async function write() {
  byId("written").textContent = "";
  byId("outdated").hidden = true;
  byId("stop").disabled = false;
  const body = JSON.stringify({ ...settings(false), stream: true });
  const isNewest = await post("text", "/api/generate", body, async (response) => {
    if (!byId("result").innerHTML) refresh();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let part; !(part = await reader.read()).done; ) byId("written").append(part.value);
  });
  if (isNewest) byId("stop").disabled = true;
}

function showSliders() {
  for (const slider of form.querySelectorAll("[type=range]")) {
    const shown = isOff(slider) ? slider.dataset.zero : slider.value;
    slider.previousElementSibling.textContent = shown;
    slider.setAttribute("aria-valuetext", shown);
  }
}

let pause;
form.oninput = ({ target }) => {
  if (picker && target.matches("textarea")) picker.value = "";
  if (target === picker) for (const field of form.querySelectorAll("textarea")) field.value = "";
  if (byId("written")) byId("outdated").hidden = !byId("written").textContent;
  showSliders();
  markBusy();
  clearTimeout(pause);
  pause = setTimeout(refresh, target.type === "text" ? 600 : 120);
};
form.onsubmit = (event) => {
  event.preventDefault();
  (form.dataset.task === "generate" ? write : refresh)();
};
byId("stop")?.addEventListener("click", () => requests.text.abort());
// After Back, a browser puts the old values in the form only once the page has loaded.
addEventListener("pageshow", () => setTimeout(() => { showSliders(); refresh(); }));
showSliders();
