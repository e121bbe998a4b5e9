// The pages are rendered on the server. This sends their buttons' calls to the JSON API, then loads the page again.

const notice = document.querySelector("#notice");
const form = document.querySelector("#evaluation");
// Not `form.dataset`, which is the form's field of that name.
let evaluationId = form?.getAttribute("data-id");

function tell(message, tone = "bad") {
  Object.assign(notice, { textContent: message, className: tone, hidden: !message });
}

async function call(method, path, body) {
  const isJson = body && !(body instanceof Blob);
  const headers = isJson ? { "Content-Type": "application/json" } : {};
  const reply = await fetch(path, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    throw new Error("The server cannot be reached. Is `uaef serve` still running?");
  });
  if (reply.status === 204) return null;
  const answer = await reply.json().catch(() => ({ error: `The server answered ${reply.status}.` }));
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

// One action at a time, so that saving the choices never races an upload.
let queue = Promise.resolve();

function act(action, control) {
  if (control) control.disabled = true;
  queue = queue
    .then(() => tell(""))
    .then(action)
    .catch((error) => tell(error.message))
    .finally(() => control && (control.disabled = false));
}

async function freshFromServer(selector) {
  const html = await (await fetch(location.pathname)).text();
  return new DOMParser().parseFromString(html, "text/html").querySelector(selector);
}

function choices() {
  const fields = new FormData(form);
  const text = (name) => (fields.get(name) ?? "").trim();
  const recorded = text("recorded").split(",").map((name) => name.trim());
  const columns = [...form.querySelectorAll("[data-column]")].filter((field) => field.value);
  return {
    ...Object.fromEntries(["agent_version", "experiment", "dataset", "agent", "preset"].map((name) => [name, text(name)])),
    trials: Number(text("trials") || 1),
    keep_dataset: fields.has("keep_dataset"),
    metrics: [...fields.getAll("metrics"), ...recorded.filter(Boolean)],
    columns: Object.fromEntries(columns.map((field) => [field.dataset.column, field.value])),
  };
}

// Returns the evaluation's address in the API. The first save creates it, and gives the page an address to reload.
async function save(changes = {}) {
  const [method, path] = evaluationId ? ["PUT", `/api/evaluations/${evaluationId}`] : ["POST", "/api/evaluations"];
  const state = await call(method, path, { ...choices(), ...changes });
  evaluationId = state.id;
  history.replaceState(null, "", `/evaluate/${state.id}`);
  if (!state.estimate && !state.error) document.querySelector("#outcome").replaceChildren();
  return `/api/evaluations/${state.id}`;
}

async function upload(role, files) {
  if (files.reduce((size, file) => size + file.size, 0) > Number(form.getAttribute("data-room"))) {
    throw new Error("That is more than one evaluation may upload. Pack trace files with gzip, or use `uaef run`.");
  }
  const evaluation = await save();
  try {
    for (const [index, file] of files.entries()) {
      tell(`Uploading ${file.name} (${index + 1} of ${files.length})…`, "plain");
      await call("POST", `${evaluation}/files?${new URLSearchParams({ role, name: file.name })}`, file);
    }
  } finally {
    await redraw(); // After a failure too, since the files before it have arrived.
  }
  tell("");
}

// Only the parts that the server decides, so that what was typed elsewhere in the meantime stays.
async function redraw() {
  const fresh = await freshFromServer("#evaluation");
  for (const part of form.querySelectorAll("[data-redrawn]")) part.replaceWith(fresh.querySelector(`#${part.id}`));
}

form?.addEventListener("change", ({ target }) => {
  const { role, column, dataset } = target.dataset;
  if (role) {
    const files = [...target.files];
    target.value = "";
    act(() => upload(role, files));
  } else if (dataset !== undefined) {
    act(() => save({ columns: {} }).then(redraw));
  } else {
    act(() => save().then(column && target.matches("select") ? redraw : null));
  }
});

// Enter in a column's field reads the dataset again, and starts nothing.
form?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input[data-column]")) return;
  event.preventDefault();
  act(() => save().then(redraw));
});

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  act(async () => {
    await call("POST", `${await save()}/${event.submitter.value}`);
    location.reload();
  }, event.submitter);
});

document.addEventListener("click", ({ target }) => {
  const { post, remove, reread, then, delete: discard } = target.closest("button")?.dataset ?? {};
  if (post) act(() => call("POST", post).then(() => location.reload()), target);
  if (discard) act(() => call("DELETE", discard).then(() => location.assign(then)), target);
  if (remove) act(async () => call("DELETE", `${await save()}/files/${remove}`).then(redraw), target);
  if (reread !== undefined) act(() => save().then(redraw), target);
});

notice.addEventListener("click", () => tell(""));
document.querySelector("[data-submit-on-change]")?.addEventListener("change", ({ currentTarget }) => currentTarget.submit());
// A baseline from another experiment starts a new choice of runs.
document.querySelector(".choice")?.addEventListener("change", ({ target, currentTarget }) => {
  if (target.name !== "baseline") return;
  for (const box of currentTarget.querySelectorAll("[name=run]")) box.checked &&= target.closest("tbody").contains(box);
});
document.querySelector("#outcome > *")?.scrollIntoView({ block: "center" });

async function follow(evaluation) {
  const { status, run_id } = await call("GET", evaluation);
  if (run_id) return location.replace(`/runs/${run_id}`);
  if (!["running", "estimating"].includes(status)) return location.replace(location.pathname);
  const fresh = await freshFromServer("#activities");
  if (fresh) document.querySelector("#activities").replaceChildren(...fresh.childNodes);
  setTimeout(() => act(() => follow(evaluation)), 700);
}

const followed = document.querySelector("[data-follow]");
if (followed) act(() => follow(followed.dataset.follow));
