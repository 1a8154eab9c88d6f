// tsx puts the source in its source maps only if this variable is set, and without the source every file that is loaded
// reads as one line, fully covered. tap collects coverage by other means, so nothing reads this folder.
if (process.env._TAPJS_PROCESSINFO_COVERAGE_ === "1") process.env.NODE_V8_COVERAGE = `${process.cwd()}/.tap/unread`;
