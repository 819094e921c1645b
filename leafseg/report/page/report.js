"use strict";
// Users' text reaches the page through textContent alone, so it is never read as markup.
const PAGE = 36;
const $ = (id) => document.getElementById(id);
const { shared, photos } = JSON.parse($("data").textContent);
const form = $("controls");
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const folderOf = (photo) => photo.name.slice(0, photo.name.lastIndexOf("/") + 1) || "./";
let shown = [];
let page = 0;
let viewed = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const percent = (value) => (value > 0 && value < 0.005 ? "<0.01%" : `${value.toFixed(2)}%`);
const count = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });
const area = (value) => `${count(value)} ${shared.unit === "px" ? "px" : "mm²"}`;
const address = (folder, photo) => `${folder}/${photo.url}.jpg`;

function matches(photo) {
  const { search, folder, flag, low, high } = form.elements;
  const flags = photo.flags ?? ["none"];
  return (
    photo.key.includes(search.value.trim().normalize().toLowerCase()) &&
    (!folder.value || folderOf(photo) === folder.value) &&
    (!flag.value || flags.includes(flag.value)) &&
    (low.value === "" || photo.severity >= Number(low.value)) &&
    (high.value === "" || photo.severity < Number(high.value))
  );
}

function select() {
  const sort = form.elements.sort.value;
  const [sign, key] = [sort[0] === "-" ? -1 : 1, sort.slice(1)];
  shown = photos.filter(matches);
  // Photos that lack the figure come last, and ties stay in the order of their names.
  if (key !== "name") shown.sort((a, b) => (key in b) - (key in a) || sign * (a[key] - b[key]) || 0);
  turnTo(0);
}

function card(photo, index) {
  const picture = (folder, alt) =>
    element("img", { loading: "lazy", alt, onerror: () => ($("no-pictures").hidden = false), src: address(folder, photo) });
  const figures = [];
  if ("severity" in photo) figures.push(element("b", {}, percent(photo.severity)), ` · grade ${photo.grade} · `);
  if ("lesions" in photo) figures.push(`${count(photo.lesions)} lesion${photo.lesions === 1 ? "" : "s"}`);
  return element(
    "button",
    { className: "card", onclick: () => view(index) },
    ...(photo.url ? [picture("previews", "Photo"), picture("overlays", "Overlay")] : []),
    element("span", { className: "name" }, photo.name),
    element("span", {}, ...figures, photo.url ? "" : photo.note, ...(photo.flags ?? []).map((flag) => element("span", { className: "flag" }, shared.flags[flag]))),
  );
}

function turnTo(number) {
  page = number;
  const [first, pages] = [page * PAGE, Math.ceil(shown.length / PAGE)];
  $("gallery").replaceChildren(...shown.slice(first, first + PAGE).map((photo, i) => card(photo, first + i)));
  $("shown").textContent = `${count(shown.length)} of ${count(photos.length)} photos`;
  $("page").textContent = `Page ${page + 1} of ${pages}`;
  $("pages").hidden = pages < 2;
  $("earlier").disabled = page === 0;
  $("later").disabled = page >= pages - 1;
}

function view(index) {
  const photo = shown[index];
  if (!photo) return;
  viewed = index;
  const leaves = photo.leaves ?? [];
  const details = [
    ["Severity", photo.severity, percent],
    ...shared.diseases.map((name, i) => [name, photo.diseases?.[i], percent]),
    ["Horsfall-Barratt", photo.grade, count],
    ["Lesions", photo.lesions, count],
    ["Leaf area", photo.leafArea, area],
    ["Lesion area", photo.lesionArea, area],
    ["Unsure area", photo.unsure, percent],
    ...leaves.map(([, , severity], i) => [`Leaf ${i + 1}`, severity, percent]),
    ["Flags", photo.flags, (flags) => flags.map((flag) => shared.flags[flag]).join(", ")],
    ["Note", photo.note, String],
  ].filter(([, value]) => value != null);
  $("name").textContent = photo.name;
  $("details").replaceChildren(...details.map(([name, value, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text(value)))));
  $("marks").replaceChildren(...leaves.map(([x, y], i) => element("span", { style: `left: ${100 * x}%; top: ${100 * y}%` }, i + 1)));
  $("stage").hidden = $("wipe").hidden = !photo.url;
  if (photo.url) [$("plain").src, $("marked").src] = [address("previews", photo), address("overlays", photo)];
  $("before").disabled = index === 0;
  $("after").disabled = index === shown.length - 1;
  if (!$("viewer").open) $("viewer").showModal();
}

photos.sort((a, b) => byName(a.name, b.name));
for (const photo of photos) photo.key = photo.name.normalize().toLowerCase();
if (!form.elements.folder.parentNode.hidden) {
  for (const folder of new Set(photos.map(folderOf))) form.elements.folder.add(new Option(folder, folder));
}
form.oninput = select;
form.onsubmit = (event) => event.preventDefault();
form.onreset = () => setTimeout(select);
for (const link of document.querySelectorAll("[data-flag], [data-low]")) {
  link.onclick = () => {
    form.reset();
    for (const [name, value] of Object.entries(link.dataset)) form.elements[name].value = value;
    if (link.dataset.high && !link.nextElementSibling) form.elements.high.value = ""; // the last bar has its upper limit too
  };
}
for (const [id, step] of [["earlier", -1], ["later", 1]]) {
  $(id).onclick = () => {
    turnTo(page + step);
    $("photos").scrollIntoView();
  };
}
$("before").onclick = () => view(viewed - 1);
$("after").onclick = () => view(viewed + 1);
$("close").onclick = () => $("viewer").close();
$("wipe").oninput = (event) => $("frame").style.setProperty("--wipe", `${event.target.value}%`);
document.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && $("viewer").open && event.target.type !== "range") view(viewed + step);
};
select();
