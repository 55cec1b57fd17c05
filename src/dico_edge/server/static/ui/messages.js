// The server's messages, as an operator should read them. The same texts go to the command line, and a gallery keeps
// those of older releases, so they may hold folders, flags and FFmpeg's words, of which an operator can make no use.

const REWORDINGS = [
  [/\[Errno -?\d+\] [^;]*?(?:: '[^']*')?(?=\.?$|;)/g, "it cannot be read"],
  [/Invalid data found when processing input/g, "it is damaged, or is not video"],
  [/Immediate exit requested/g, "it stopped answering"],
  [/End of file/g, "its video ended"],
  [/Server returned 40[13][^.]*/g, "it refuses the name or password"],
  [/Server returned [^.]*/g, "it refuses to send video"],
  [/\b[A-Z]\w+Error: [^.]*/g, "it cannot be read"],
  [/MP4 has no index \(moov\): /g, ""],
  [/^watch (?:has died|has stopped answering)/, "The program that watches the cameras has stopped"],
  [/^watch is /, "The program that watches the cameras is "],
  [/(?<![^\s('"])\/(?:[^\s/]+\/)+/g, ""], // A path's folders.
];
const NAMES_A_COMMAND = /(?:^|\s)--[a-z]|`dico-edge|FFmpeg|PyAV/;

export function plain(message) {
  const text = REWORDINGS.reduce((result, [pattern, words]) => result.replace(pattern, words), String(message));
  const clauses = text.split(/(?<=[.:;]) /);
  const kept = clauses.filter((clause) => !NAMES_A_COMMAND.test(clause));
  if (kept.length === clauses.length) return text;
  const rest = kept.join(" ").replace(/[.:;]$/, "") || "The server cannot do this as it is set up";
  return text.endsWith(".") ? `${rest}.` : rest;
}

// A file without its folders. A live camera's address is of no use to an operator either.
export const fileName = (source) => (source.includes("://") ? "Live camera" : source.split("/").findLast(Boolean));
