const form = document.querySelector("form");
const button = form.querySelector("button");
const [text, models, status, results] = ["text", "models", "status", "results"].map(
  (id) => document.getElementById(id),
);

// Strings are appended as text nodes, so nothing that a user or a zoo wrote becomes markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Return the reply to a POST of `body`, or to a GET if there is none.
async function callApi(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const reply = await fetch(path, options);
  const content = await reply.json();
  if (!reply.ok) throw new Error(content.detail);
  return content;
}

// Fill the table with a row for each line and a column for each model.
function showResults(lines, names, replies) {
  const header = ["Source", ...names].map((name) => element("th", { scope: "col" }, name));
  const rows = lines.map((line, at) => {
    const cells = replies.map(({ translations, models: used, reviews }, column) => {
      const routed = used[at] === names[column] ? [] : [element("small", {}, `via ${used[at]}`)];
      const flags = reviews[at].flags.map((flag) => element("small", { className: "flag" }, flag));
      return element("td", {}, translations[at], ...routed, ...flags);
    });
    return element("tr", {}, element("td", {}, line), ...cells);
  });
  results.replaceChildren(element("tr", {}, ...header), ...rows);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const names = [...models.querySelectorAll(":checked")].map((box) => box.value);
  const lines = text.value.split("\n").filter((line) => line.trim());
  button.disabled = true;
  status.textContent = "Translating…";
  try {
    if (!names.length) throw new Error("Pick at least one module.");
    const asked = names.map((model) => callApi("api/translate", { model, text: lines }));
    showResults(lines, names, await Promise.all(asked));
    status.textContent = "";
  } catch (error) {
    results.replaceChildren();
    status.textContent = error.message;
  } finally {
    button.disabled = false;
  }
});

text.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
});

const offered = (await callApi("api/models")).models;
offered.forEach(({ name, summary }, at) => {
  // The first two models start checked, if they translate in the same direction.
  const checked = at < 2 && name.split("/")[0] === offered[0].name.split("/")[0];
  const box = element("input", { type: "checkbox", value: name, checked });
  models.append(element("label", { title: summary }, box, ` ${name}`));
});
