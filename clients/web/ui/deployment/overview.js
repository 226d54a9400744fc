// What is deployed now, who put it there, and what it is linked to.

/** @import { Line, Link, Links, Run, Standing } from "../types.js" */
/** @import { Child } from "../dom.js" */
import { diff } from "../diff.js";
import { draw, h } from "../dom.js";
import { notice, runStatus, status, statusStyle } from "../marks.js";
import { deploymentLink, linkTo, linkWith, runLink } from "../route.js";
import { approvalOf, changes, commitOf } from "../runs.js";
import { remembered } from "../tasks.js";
import { counted, formatCount, moment, purpose } from "../words.js";

const LISTED = 20;
/** Other stacks change the links, but finding them asks every stack. */
const LINKS_LIFETIME = 30_000;

/**
 * @param {import("./page.js").Reader} reader
 * @returns {import("./page.js").View}
 */
export function overviewView(reader) {
  const [own, linked] = [h("div", "stacked"), h("div", "columns")];
  const [latestOutputs, latestLinks] = [remembered(), remembered()];
  return {
    element: h("div", "stacked", own, linked),
    async update(standing) {
      const { stateVersion, unfinishedCount } = standing;
      // An apply under way writes into the version that it has begun.
      const age = [stateVersion, standing.lastApply?.ended, unfinishedCount];
      /** @type {Line[]} */
      const outputs = stateVersion > 0 ? await latestOutputs(age, () => reader("deployment/outputs")) : [];
      draw(
        own,
        notices(standing),
        h(
          "div",
          "columns",
          card("Deployed now", facts(standing)),
          card("Outputs", diff(outputs) ?? none("No outputs.")),
        ),
      );
      const period = Math.floor(Date.now() / LINKS_LIFETIME);
      /** @type {Links} */
      const { upstream, downstream } = await latestLinks([age, period], () => reader("deployment/links"));
      draw(
        linked,
        card("Upstream", links(upstream, "None that your role can see.")),
        card("Downstream", links(downstream, "None that your role can see.")),
      );
    },
  };
}

/**
 * @param {string} heading
 * @param {Child} content
 */
function card(heading, content) {
  return h("section", { class: "card", "data-key": heading }, h("h2", {}, heading), content);
}

/** @param {string} words */
function none(words) {
  return h("p", "quiet", words);
}

/** @param {Run} run */
function mention(run) {
  const time = run.ended ?? run.created;
  const link = h("a", { href: runLink(run.id) }, purpose(run), time && `, ${moment(time)}`);
  return h("div", "headline", link, runStatus(run));
}

/** @param {Standing} standing */
function notices({ unfinished, failedAttempt, earlierFailure, unresolvedCreates }) {
  const about = (/** @type {Run} */ run) =>
    notice(
      statusStyle(run.status.phase).tone,
      mention(run),
      changes(run),
      run.status.reasons.map((reason) => h("p", "prose", reason)),
    );
  const more = unresolvedCreates.length - LISTED;
  return [
    unresolvedCreates.length > 0 &&
      notice(
        "bad",
        h("p", {}, h("b", {}, counted(unresolvedCreates.length, "interrupted create"))),
        h("p", {}, "Each may exist, though the state does not hold it. See ", h("code", {}, "stackwire state resolve")),
        h(
          "ul",
          "unresolved",
          unresolvedCreates.slice(0, LISTED).map((address) => h("li", "address", address)),
          more > 0 && h("li", {}, `and ${formatCount(more)} more`),
        ),
      ),
    unfinished.map(about),
    failedAttempt && about(failedAttempt),
    earlierFailure && about(earlierFailure),
  ];
}

/** @param {Standing} standing */
function facts({ lastApply: run, lastSuccess, driftChecks, stateVersion }) {
  const earlier = lastSuccess?.id !== run?.id && lastSuccess;
  const isWhole = run?.status.phase === "SUCCEEDED" && !run.isPartial;
  const version = h("a", { href: linkWith({ tab: "history" }) }, `Version ${formatCount(stateVersion)}`);
  /** @type {[string, Child][]} */
  const all = [
    ["Last apply", run ? [mention(run), changes(run)] : "None is kept"],
    [
      "Commit",
      run && [commitOf(run) || "Not recorded", !isWhole && h("div", "warn", "It may not be applied in full.")],
    ],
    ["Message", run?.message],
    ["Started by", run?.startedBy],
    ["Approved by", run && approvalOf(run)],
    ["Despite the hazards", run?.status.hazardKinds.join(", ")],
    ["Last full success", earlier && [mention(earlier), commitOf(earlier)]],
    ["Drift", driftChecks.length > 0 ? driftChecks.map(finding) : "No check since everything was last read"],
    ["State", stateVersion > 0 ? version : "None yet"],
  ];
  return h(
    "dl",
    "facts",
    all.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {Run} check */
function finding({ id, isPartial, ended, status: { phase, planned } }) {
  const count = planned?.drift ?? 0;
  const part = isPartial ? " in the part that was read" : "";
  const found =
    phase !== "SUCCEEDED"
      ? status(phase, "Not known: the check did not finish")
      : count > 0
        ? status("drifted", `${counted(count, "object")} drifted${part}`)
        : status("done", `None${part}`);
  return h("div", "headline", found, h("a", { href: runLink(id, { tab: "plan" }) }, `Checked ${moment(ended ?? 0)}`));
}

/**
 * @param {Link[]} all
 * @param {string} whenEmpty
 */
function links(all, whenEmpty) {
  const item = (/** @type {Link} */ { stack, deployment, output, isOutdated }) =>
    h(
      "li",
      "headline",
      deployment
        ? h("a", { href: deploymentLink(stack, deployment) }, `${stack} / ${deployment}`)
        : h("a", { href: linkTo("", { stack }) }, stack),
      h("code", {}, output),
      isOutdated && h("span", "tag warn", "applied with an earlier value"),
    );
  return all.length > 0 ? h("ul", "links", all.map(item)) : none(whenEmpty);
}
