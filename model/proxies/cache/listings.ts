/** What rpm and apt repositories say about the files that they have. */

export interface Checksum {
  /** As `createHash` takes it. */
  algorithm: string;
  /** In lower case. */
  hex: string;
}

export interface ListedFile {
  /** Relative to the repository. It is a file's name, not a URL: a "%" in it stands for itself. */
  location: string;
  /** An rpm repository's `xml:base`: the URL that dnf and yum put before the location, in place of the repository's. */
  base?: string;
  /** 0 if none is stated. */
  size: number;
  /** The strongest that is stated. */
  checksum?: Checksum;
}

export interface ListedPackage extends ListedFile {
  name: string;
  architecture: string;
  version: string;
}

export type Comparison = '<' | '<=' | '=' | '>=' | '>';

/** A package's name or a capability, in any version or in some. */
export type Relation =
  { name: string; comparison?: undefined } | { name: string; comparison: Comparison; version: string };

/** A package, with all that bears on whether a client installs it. Equal relations should be one object. */
export interface Candidate extends ListedPackage {
  provides: Relation[];
  requires: Relation[];
  /** What it may bring in, but can be installed without: recommendations, and the parts of a choice or a condition. */
  wishes: Relation[];
  /** zypper does not change an installed package's vendor. */
  vendor?: string;
  /** The module streams that it is in. dnf sees only those of the streams that a client has enabled. */
  streams?: string[];
}
