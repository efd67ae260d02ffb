/** How a CLI on the server's own machine finds the server. */
export interface LocalConnection {
  url: string;
  /** The fleet CA, when the API uses TLS. */
  ca?: string;
}

export function dataDirectoryIn(environment: Partial<Record<string, string>>, home: string): string {
  const { BEACHHEAD_DATA: named, XDG_DATA_HOME: shared = `${home}/.local/share` } = environment;
  return named || `${shared}/beachhead`;
}
