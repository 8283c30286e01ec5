// The chart that suits a split, the commonest tags first. Each shows as much at a time as prints on one page.

import { element, fill, folded, named, quiet } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { labelled, searchText } from "../shared/labels.js";
import { pager } from "../shared/pager.js";
import { bars, scaleOf } from "./bars.js";
import { timeline } from "./timeline.js";

const [BARS, PANELS, GROUPS] = [20, 6, 6];

const groupName = ({ group }) => (group === "" ? element("span.quiet", {}, "(blank)") : named(group));
const panel = (label, ...content) =>
  element("section.stack.tight", {}, element("h3.name", {}, labelled(label)), content);

/** Each tag with its lines, which are in the order of their groups' names. */
function byTag(counts) {
  const tags = new Map();
  for (const line of counts) {
    if (!tags.has(line.label)) tags.set(line.label, { label: line.label, total: 0, lines: [] });
    const tag = tags.get(line.label);
    tag.total += line.count;
    tag.lines.push(line);
  }
  return [...tags.values()].sort((one, other) => other.total - one.total);
}

/** Shows `items` a page at a time, and returns the controls, which say which of them are in sight. */
function paged(title, items, options) {
  const pages = pager(options);
  pages.controls.prepend(element("b.quiet", {}, title));
  pages.show(items);
  return element("div.paging", { role: "group", "aria-label": title }, pages.search, pages.controls);
}

const pagedTags = (tags, size, render) =>
  paged("Tags", tags, {
    name: `counts of ${size} tags`,
    noun: "tag",
    size,
    nameOf: ({ label }) => searchText(label),
    render,
  });

function together(tags) {
  const node = element("div");
  const scale = scaleOf(tags.flatMap(({ lines }) => lines));
  const name = ({ label }) => labelled(label);
  const render = (shown) =>
    fill(
      node,
      bars(
        "Counts",
        "Tag",
        shown.flatMap(({ lines }) => lines),
        name,
        scale,
      ),
    );
  return [pagedTags(tags, BARS, render), node];
}

function byColumn(tags, column) {
  const node = element("div.panels");
  const shown = { tags: [], groups: [] };
  function draw({ label, lines }) {
    const some = shown.groups.map(({ at }) => lines[at]);
    return panel(label, bars(label, named(column), some, groupName, scaleOf(some)));
  }
  const render = (change) => fill(node, Object.assign(shown, change).tags.map(draw));
  const groups = tags[0].lines.map(({ group, rows }, at) => ({ group, rows, at }));
  // If they do not all fit, the largest come first.
  if (groups.length > GROUPS) groups.sort((one, other) => other.rows - one.rows);
  const options = { name: `counts by ${column}`, noun: "group", size: GROUPS, nameOf: ({ group }) => group };
  return [
    pagedTags(tags, PANELS, (some) => render({ tags: some })),
    paged("Groups", groups, { ...options, render: (some) => render({ groups: some }) }),
    node,
  ];
}

function overTime(tags, period) {
  const node = element("div.panels");
  function draw({ label, lines }) {
    const dated = lines.filter(({ group }) => group);
    // There may be a thousand periods, so their table is built when it is opened.
    const figures = folded("The figures");
    const list = () => figures.append(bars(label, "Period", lines, groupName, scaleOf(lines)));
    figures.addEventListener("toggle", list, { once: true });
    return panel(label, dated.length > 0 && timeline(label, dated, period), figures);
  }
  const undated = tags[0].lines.find(({ group }) => !group);
  return [
    pagedTags(tags, PANELS, (shown) => fill(node, shown.map(draw))),
    node,
    undated && quiet(`The charts leave out ${counted(undated.rows, "row")} with no date.`),
  ];
}

export function charts(counts, { column, period }) {
  const tags = byTag(counts);
  if (!column) return together(tags);
  return period ? overTime(tags, period) : byColumn(tags, column);
}
