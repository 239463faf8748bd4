const form = document.querySelector("form");
const task = form.dataset.task;
const byId = (id) => document.getElementById(id);
const requests = {}; // the newest of each kind; starting one drops the one before

function settings() {
  const values = {};
  for (const field of form.elements) {
    if (field.name) values[field.name] = field.type === "range" ? Number(field.value) : field.value;
  }
  if (values.top_k === 0) delete values.top_k;
  if (values.label === "") delete values.label;
  if (form.text?.length > 1) values.text = Array.from(form.text, (field) => field.value);
  return values;
}

async function post(path, body, read) {
  requests[path]?.abort();
  const { signal } = (requests[path] = new AbortController());
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
    if (!response.ok) throw new Error((await response.json()).error.message);
    complain("");
    await read(response);
  } catch (error) {
    if (!signal.aborted) complain(error.message);
  }
  return requests[path].signal === signal;
}

function complain(message) {
  byId("error").textContent = message;
  byId("error").hidden = !message;
}

// The server escapes every text in a view.
function refresh() {
  return post("/view", settings(), async (response) => {
    for (const [id, html] of Object.entries(await response.json())) {
      byId(id).innerHTML = html;
      enliven(byId(id));
    }
  });
}

async function write() {
  byId("written").textContent = "";
  byId("stop").disabled = false;
  const isNewest = await post("/api/generate", { ...settings(), stream: true }, async (response) => {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let part; !(part = await reader.read()).done; ) byId("written").append(part.value);
  });
  if (isNewest) byId("stop").disabled = true;
}

function showSliders() {
  for (const slider of form.querySelectorAll("[type=range]")) {
    const isOff = slider.name === "top_k" && slider.value === "0";
    slider.previousElementSibling.value = isOff ? "off" : slider.value;
  }
}

async function open(file) {
  try {
    form.csv.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    return complain(`${file.name} is not UTF-8 text. Save it as UTF-8, or use seqlab forecast --encoding.`);
  }
  refresh();
}

let pause;
form.oninput = ({ target }) => {
  showSliders();
  clearTimeout(pause);
  if (target.files?.length) open(target.files[0]);
  else pause = setTimeout(refresh, 120);
};
form.onsubmit = (event) => {
  event.preventDefault();
  (task === "generate" ? write : refresh)();
};
byId("stop")?.addEventListener("click", () => requests["/api/generate"].abort());
showSliders();
refresh();
