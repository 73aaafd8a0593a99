package kernel

// StagingPrefix starts the name that init gives a tree while it inspects it for
// a move. BPF LSM denies such names to every other task, so the tree holds still.
const StagingPrefix = ".tenon-moving-"
