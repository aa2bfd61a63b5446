// The profile, as html.c writes it, and the sums and trees made from it. Nothing here draws.

function loadProfile(data) {
  const functions = data.functions.map(([name, path, shortPath, origin], id) => ({
    id, name, path, shortPath, origin: data.origins[origin],
    library: libraryOf(data.origins[origin].key, shortPath),
  }));
  const frames = data.frames.map(([id, line]) => ({ fn: functions[id], line }));
  const samples = data.samples.map(([stack, labels, count, value]) => ({
    stack, labels: data.labels[labels], count, value,
    isOld: Boolean(data.comparison) && data.labels[labels][data.comparison.label] === "old",
  }));
  const functionOf = Int32Array.from(frames, (frame) => frame.fn.id);
  return { ...data, functions, frames, functionOf, samples, stacks: unpackStacks(data.stacks) };
}

function libraryOf(origin, shortPath) {
  if (origin === "app" || origin === "marker") return null;
  return origin === "library" || origin === "native" ? `${origin} ${shortPath.split("/")[0]}` : origin;
}

// Each stack is the number of frames that it shares with the one before, then its other frames.
function unpackStacks(packed) {
  const store = new Int32Array(packed.reduce((size, stack) => size + stack[0] + stack.length - 1, 0));
  let start = 0, previous = 0;
  return packed.map((stack) => {
    const shared = stack[0], end = start + shared + stack.length - 1;
    store.copyWithin(start, previous, previous + shared);
    for (let i = 1; i < stack.length; i++) store[start + shared + i - 1] = stack[i];
    [previous, start] = [start, end];
    return store.subarray(previous, end);
  });
}

// A sum of samples. In a comparison `value` is the new profile's part and `old` the rest.
class Tally {
  value = 0; old = 0; count = 0; oldCount = 0;

  add(sample) {
    if (sample.isOld) {
      this.old += sample.value;
      this.oldCount += sample.count;
    } else {
      this.value += sample.value;
      this.count += sample.count;
    }
  }

  get change() { return this.value - this.old; }

  // The same rule as change_is_noise() in comparison.c.
  isNoise(sigmas) {
    const variance = this.old ** 2 / (this.oldCount || 1) + this.value ** 2 / (this.count || 1);
    return Math.abs(this.change) <= sigmas * Math.sqrt(variance);
  }
}

function tallyOf(samples) {
  const tally = new Tally();
  for (const sample of samples) tally.add(sample);
  return tally;
}

// Self and total for each line or function. Recursion counts once in a stack.
function hotSpots(profile, samples, byLine) {
  const spots = new Array(byLine ? profile.frames.length : profile.functions.length).fill(null);
  const seenIn = new Int32Array(spots.length).fill(-1);
  samples.forEach((sample, index) => {
    const stack = profile.stacks[sample.stack];
    for (let level = stack.length - 1; level >= 0; level--) {
      const id = byLine ? stack[level] : profile.functionOf[stack[level]];
      if (seenIn[id] === index) continue;
      seenIn[id] = index;
      const spot = spots[id] ??= {
        ...(byLine ? profile.frames[id] : { fn: profile.functions[id], line: 0 }),
        self: new Tally(), total: new Tally(),
      };
      spot.total.add(sample);
      if (level === stack.length - 1) spot.self.add(sample);
    }
  });
  return spots.filter(Boolean);
}

function processName({ command, pid }) {
  return [pid, command].filter(Boolean).join(" ");
}

function threadName({ thread, tid }) {
  return thread || (tid ? `thread ${tid}` : "");
}

const GROUPINGS = {
  command: (labels) => labels.command || processName(labels) || labels.container_id || "",
  process: (labels) => processName(labels) || labels.container_id || "",
  thread: (labels) => [labels.pid, labels.tid, labels.thread].filter(Boolean).join(" "),
  none: () => "",
};

// A node's children are worked out when they are first wanted, so the cost of a view follows
// what is wide enough to see and not the size of the profile.
class FlameTree {
  constructor(profile, samples, options) {
    Object.assign(this, { profile, options });
    this.widthOf = (tally) => (options.widths === "old" ? 0 : tally.value) + (options.widths === "new" ? 0 : tally.old);
    this.groupOf = GROUPINGS[options.grouping];
    const groups = new Set([...new Set(samples.map((sample) => sample.labels))].map(this.groupOf));
    this.firstFrameDepth = groups.size > 1 && !options.inverted ? 2 : 1;
    this.stacks = options.collapsed ? (profile.collapsedStacks ??= collapseStacks(profile)) : profile.stacks;
    this.root = this.makeNode(null, samples, { name: "all" });
  }

  makeNode(parent, samples, identity) {
    const total = tallyOf(samples);
    return {
      name: identity.name ?? identity.fn.name, fn: identity.fn ?? null, line: identity.line ?? 0,
      parent, depth: parent ? parent.depth + 1 : 0, samples, total, width: this.widthOf(total), children: null,
    };
  }

  // What a sample has at `depth`: a group's name, a frame's or function's id, or nothing.
  keyAt(sample, depth) {
    if (depth < this.firstFrameDepth) return this.groupOf(sample.labels) || "other";
    const stack = this.stacks[sample.stack], level = depth - this.firstFrameDepth;
    if (level >= stack.length) return null;
    const frame = stack[this.options.inverted ? stack.length - 1 - level : level];
    return this.options.lines ? frame : this.profile.functionOf[frame];
  }

  identityOf(key) {
    if (typeof key === "string") return { name: key };
    return this.options.lines ? this.profile.frames[key] : { fn: this.profile.functions[key] };
  }

  // Widest first.
  childrenOf(node) {
    if (node.children) return node.children;
    const parts = new Map();
    for (const sample of node.samples) {
      const key = this.keyAt(sample, node.depth + 1);
      if (key === null) continue;
      const part = parts.get(key);
      if (part) part.push(sample);
      else parts.set(key, [sample]);
    }
    node.children = Array.from(parts, ([key, samples]) =>
      this.makeNode(node, samples.length === node.samples.length ? node.samples : samples, this.identityOf(key)));
    return node.children.sort((a, b) => b.width - a.width);
  }

  // The samples that end at this node.
  selfOf(node) {
    return tallyOf(node.samples.filter((sample) => this.keyAt(sample, node.depth + 1) === null));
  }
}

function collapseStacks({ stacks, frames }) {
  return stacks.map((stack) => stack.filter((frame, level) => {
    const library = frames[frame].fn.library;
    return !level || !library || library !== frames[stack[level - 1]].fn.library;
  }));
}
