// Document text is never parsed here: the script only clones elements that the template escaped.
const MAX_PRINTED_IMAGES = 60;
const getElement = (id) => document.getElementById(id);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];

document.body.append(getElement("layout").content);
const [panel, detail, query, table] = ["panel", "detail", "query", "review"].map(getElement);
const chips = findAll(".chip");
const groups = findAll(".group");
const narrowScreen = matchMedia("screen and (max-width: 860px)");
const searchTexts = new Map();
let selected = null;
let isFiltered = false;

const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
const setPressed = (button, value) => button.setAttribute("aria-pressed", value);
const getDetailContent = (finding) => getElement(`detail-${finding.dataset.id}`).content;
const getMatches = (root) => findAll(".finding:not(.filtered)", root);
const normalizeText = (text) => text.normalize("NFKD").replace(/\p{Diacritic}/gu, "").toLowerCase();

function cloneDetail(finding, hasImages = true) {
  const content = document.importNode(getDetailContent(finding), true);
  for (const image of findAll("image", content)) {
    if (hasImages) image.setAttribute("href", getElement(`image-${image.dataset.image}`).textContent);
    else image.closest("figure").remove();
  }
  return content;
}

// Scrolls each container by the least distance that shows the first highlight.
function revealHighlight() {
  detail.scrollTop = 0;
  const source = detail.querySelector(".source");
  const highlight = source?.querySelector(".value") ?? source?.querySelector(".quote");
  highlight?.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (detail.scrollTop > 0) highlight.scrollIntoView({ block: "center", inline: "nearest" });
}

function applyCrop() {
  const button = getElement("whole-page");
  const images = findAll("svg[data-crop]", detail);
  button.hidden = images.length === 0;
  for (const svg of images) {
    svg.setAttribute("viewBox", isPressed(button) ? svg.dataset.page : svg.dataset.crop);
  }
  revealHighlight();
}

function selectFinding(finding, { shouldFocus = true } = {}) {
  if (selected) {
    selected.removeAttribute("aria-current");
    selected.tabIndex = -1;
  }
  selected = finding ?? null;
  detail.replaceChildren(finding ? cloneDetail(finding) : "");
  if (finding) {
    finding.setAttribute("aria-current", "true");
    finding.tabIndex = 0;
    if (shouldFocus) {
      finding.focus({ preventScroll: true });
      finding.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  }
  applyCrop();
  updatePosition();
}

// Returns what N and P step through: a filter's matches, else what needs review, else everything.
function getQueue() {
  const matches = getMatches();
  const unresolved = isFiltered ? [] : matches.filter((finding) => "review" in finding.dataset);
  if (unresolved.length) return { findings: unresolved, label: " to review" };
  return { findings: matches, label: isFiltered ? " matching" : "" };
}

function updatePosition() {
  const { findings, label } = getQueue();
  const index = findings.indexOf(selected);
  const total = `${findings.length.toLocaleString("en")}${label}`;
  getElement("position").textContent = index < 0 ? total : `${index + 1} of ${total}`;
  const isAlone = findings.every((finding) => finding === selected);
  getElement("next").disabled = getElement("previous").disabled = isAlone;
}

// Returns the nearest of `candidates` after (step 1) or before (step -1) the selected finding.
function findNeighbor(candidates, step) {
  const position = step > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const isBeyond = (finding) => selected?.compareDocumentPosition(finding) & position;
  return step > 0 ? candidates.find(isBeyond) : candidates.findLast(isBeyond);
}

function stepQueue(step) {
  const { findings } = getQueue();
  if (findings.length) selectFinding(findNeighbor(findings, step) ?? findings.at(step > 0 ? 0 : -1));
}

function moveSelection(step, isVertical) {
  let selector = ".finding:not(.filtered)";
  if (table && selected) {
    const column = `td:nth-child(${selected.parentElement.cellIndex + 1})`;
    selector = `.group:not([hidden]) ${isVertical ? column : "td"} .finding`;
  }
  const root = table && selected && !isVertical ? selected.closest(".group") : document;
  const neighbor = findNeighbor(findAll(selector, root), step);
  if (neighbor) selectFinding(neighbor);
}

function getSearchText(finding, group) {
  if (!searchTexts.has(finding)) {
    const parts = [group.querySelector(".heading"), finding.querySelector(".text")];
    parts.push(...findAll(".wording q, .quote, .value", getDetailContent(finding)));
    const text = parts.map((part) => part?.textContent ?? "").join(" ");
    searchTexts.set(finding, normalizeText(text));
  }
  return searchTexts.get(finding);
}

function applyFilters() {
  const statuses = chips.filter(isPressed).map((chip) => chip.dataset.status);
  const terms = normalizeText(query.value).split(/\s+/).filter(Boolean);
  isFiltered = statuses.length + terms.length > 0;
  for (const group of groups) {
    for (const finding of findAll(".finding", group)) {
      const hasStatus = !statuses.length || statuses.includes(finding.dataset.status);
      const isMatch = hasStatus && terms.every((x) => getSearchText(finding, group).includes(x));
      finding.classList.toggle("filtered", !isMatch);
    }
    group.hidden = isFiltered && getMatches(group).length === 0;
  }
  const matches = getMatches();
  const counts = [matches, findAll(".finding")].map((x) => x.length.toLocaleString("en"));
  const summary = `${counts.join(" of ")} ${table ? "cells" : "claims"} match the filter.`;
  getElement("filter-summary").textContent = isFiltered ? summary : "";
  selectFinding(matches.includes(selected) ? selected : matches[0], { shouldFocus: false });
}

function clearFilters() {
  query.value = "";
  for (const chip of chips) setPressed(chip, false);
  applyFilters();
}

// Cycles a column through ascending, descending and the original order. Empty cells stay last.
function sortTable(header) {
  const order = { null: "ascending", ascending: "descending" }[header.getAttribute("aria-sort")];
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  if (order) header.setAttribute("aria-sort", order);
  const sign = order === "descending" ? -1 : 1;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compareRows = (...rows) => {
    const cells = rows.map((row) => row.cells[header.cellIndex].firstElementChild);
    if (header.cellIndex === 0) return sign * collator.compare(...cells.map((x) => x.textContent));
    const [first, second] = cells.map((cell) => cell.dataset.rank);
    return first && second ? sign * (first - second) : !first - !second;
  };
  table.tBodies[0].append(...(order ? groups.toSorted(compareRows) : groups));
  updatePosition();
}

function setPanelOpen(isOpen) {
  panel.classList.toggle("open", isOpen);
  for (const element of findAll("main, #toolbar")) element.inert = isOpen;
  (isOpen ? getElement("close") : selected)?.focus();
  revealHighlight();
}

function toggleWholePage() {
  const button = getElement("whole-page");
  setPressed(button, !isPressed(button));
  applyCrop();
}

function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isOpen = panel.classList.contains("open");
  const actions = { escape: () => (isOpen ? setPanelOpen(false) : clearFilters()) };
  if (event.target === query) {
    actions.enter = actions.arrowdown = () => selectFinding(selected);
  } else {
    actions.n = () => stepQueue(1);
    actions.p = () => stepQueue(-1);
    actions.w = toggleWholePage;
    actions["/"] = () => query.focus();
  }
  if (event.target !== query && !detail.contains(event.target)) {
    actions.arrowdown = () => moveSelection(1, true);
    actions.arrowup = () => moveSelection(-1, true);
    actions.arrowright = () => moveSelection(1, false);
    actions.arrowleft = () => moveSelection(-1, false);
  }
  const action = actions[event.key.toLowerCase()];
  if (action) {
    event.preventDefault();
    action();
  }
}

function handleClick({ target }) {
  const finding = target.closest(".finding");
  const chip = target.closest(".chip");
  const header = target.closest("#review thead th");
  const viewport = target.closest(".viewport");
  if (finding) {
    selectFinding(finding);
    if (narrowScreen.matches) setPanelOpen(true);
  } else if (chip) {
    setPressed(chip, !isPressed(chip));
    applyFilters();
  } else if (header) {
    sortTable(header);
  } else if (viewport) {
    viewport.classList.toggle("zoomed");
    const highlight = viewport.querySelector(".value") ?? viewport.querySelector(".quote");
    highlight.scrollIntoView({ block: "center", inline: "center" });
  }
}

// Prints the sources of the findings that match the filters, with images if they are few.
// A table has too many to print their surrounding text.
function buildPrintout() {
  const hasSource = (finding) => getDetailContent(finding).querySelector(".source");
  const findings = getMatches().filter((x) => "review" in x.dataset || hasSource(x));
  const images = findings.flatMap((finding) => findAll("image", getDetailContent(finding)));
  const details = findings.map((x) => cloneDetail(x, images.length <= MAX_PRINTED_IMAGES));
  getElement("printout").replaceChildren(...details);
  for (const prose of findAll(".has-table #printout .prose")) prose.replaceChildren(...prose.children);
  getElement("page-notes")?.setAttribute("open", "");
}

document.addEventListener("click", handleClick);
document.addEventListener("keydown", handleKey);
query.addEventListener("input", applyFilters);
getElement("next").addEventListener("click", () => stepQueue(1));
getElement("previous").addEventListener("click", () => stepQueue(-1));
getElement("whole-page").addEventListener("click", toggleWholePage);
getElement("close").addEventListener("click", () => setPanelOpen(false));
narrowScreen.addEventListener("change", () => setPanelOpen(false));
addEventListener("beforeprint", buildPrintout);
addEventListener("afterprint", () => getElement("printout").replaceChildren());
selectFinding(getQueue().findings[0], { shouldFocus: false });
if (table && !narrowScreen.matches) selected?.scrollIntoView({ block: "nearest", inline: "nearest" });
