# Installs @NAME@, or updates it. Arguments go to hermesctl:
#
#   & ([scriptblock]::Create((Invoke-RestMethod ADDRESS/install.ps1))) --help
#
#   HERMESCTL_INSTALL_DIR      where hermesctl goes [default: ~/.local/bin]
#   HERMESCTL_NO_MODIFY_PATH   if set, your PATH is not changed
#
# All of it is one block, so a download that is cut off runs nothing.
& {
  param([bool] $isFile, [string[]] $arguments)
  $ErrorActionPreference = 'Stop'
  $ProgressPreference = 'SilentlyContinue'
  $folder = @FOLDER@
  $hashes = @HASHES@
  $fixed = @(@ARGUMENTS@)

  $onWindows = $env:OS -eq 'Windows_NT'
  # Windows on Arm runs x64 programs.
  $platform = 'win32-x64'
  if (-not $onWindows) {
    $system = if ($IsMacOS) { 'darwin' } else { 'linux' }
    $platform = "$system-$([Runtime.InteropServices.RuntimeInformation]::OSArchitecture)".ToLowerInvariant()
  }
  $suffix = if ($onWindows) { '.exe' } else { '' }
  $bin = if ($env:HERMESCTL_INSTALL_DIR) { $env:HERMESCTL_INSTALL_DIR } else { [IO.Path]::Combine($HOME, '.local', 'bin') }
  $hash = $hashes -split ' ' | Where-Object { $_.StartsWith("$platform=") } | ForEach-Object { $_.Split('=')[1] }
  # Asking for help installs nothing.
  $isPassing = $hash -and ($arguments -contains '--help' -or $arguments -contains '-h')
  if ($isPassing) { $bin = [IO.Path]::Combine([IO.Path]::GetTempPath(), [IO.Path]::GetRandomFileName()) }
  $hermesctl = [IO.Path]::Combine($bin, "hermesctl$suffix")

  function Test-Hash([string] $path) {
    [IO.File]::Exists($path) -and (Get-FileHash -Algorithm SHA256 -LiteralPath $path).Hash -eq $hash
  }

  function Get-Version([string] $path) {
    if ("$(& $path --version)" -match '\d+\.\d+\.\d+') { [version] $Matches[0] }
  }

  function Save-Hermesctl {
    $url = [uri] "$folder/hermesctl-$platform$suffix"
    $new = [IO.Path]::Combine([IO.Directory]::CreateDirectory($bin).FullName, ".hermesctl-$PID$suffix")
    try {
      if ($url.IsFile) {
        [IO.File]::Copy($url.LocalPath, $new, $true)
      } else {
        [IO.File]::WriteAllBytes($new, (Invoke-WebRequest -UseBasicParsing -Uri $url).RawContentStream.ToArray())
      }
      if (-not (Test-Hash $new)) { throw "$url does not have its sha256. Nothing was installed; tell its publisher." }
      if (-not $onWindows) { chmod 755 $new }
      if ([IO.File]::Exists($hermesctl)) {
        # An older hermesctl may not read the state that a newer one wrote, so a newer one stays.
        if ((Get-Version $hermesctl) -gt (Get-Version $new)) { return }
        # A running program can be renamed, but not replaced.
        $old = "$hermesctl.$PID.old"
        [IO.File]::Move($hermesctl, $old)
        Remove-Item -LiteralPath $old -ErrorAction SilentlyContinue
      }
      [IO.File]::Move($new, $hermesctl)
    } finally {
      [IO.File]::Delete($new)
    }
  }

  function Add-ToPath {
    if ($env:PATH.Split([IO.Path]::PathSeparator) -contains $bin) { return }
    $env:PATH = "$bin$([IO.Path]::PathSeparator)$env:PATH"
    if (-not $onWindows -or $env:HERMESCTL_NO_MODIFY_PATH) {
      [Console]::Error.WriteLine("hermesctl is in $bin; add that to your PATH.")
      return
    }
    # Through the registry, so that the %NAMES% in the user's PATH stay as they are written.
    $key = Get-Item 'HKCU:\Environment'
    $path = $key.GetValue('Path', '', 'DoNotExpandEnvironmentNames')
    if ($path.Split(';') -notcontains $bin) {
      Set-ItemProperty 'HKCU:\Environment' -Name Path -Type ExpandString -Value "$bin;$path"
      [Console]::Error.WriteLine("Added $bin to your PATH.")
      # Setting any variable this way tells running programs that the environment has changed.
      [Environment]::SetEnvironmentVariable('HERMESCTL_PATH_CHANGED', $null, 'User')
    }
  }

  if ($hash) {
    if (-not (Test-Hash $hermesctl)) { Save-Hermesctl }
    if (-not $isPassing) { Add-ToPath }
  } elseif (Get-Command hermesctl -CommandType Application -ErrorAction SilentlyContinue) {
    $hermesctl = 'hermesctl'
  } elseif (-not [IO.File]::Exists($hermesctl)) {
    throw "This release has no hermesctl for $platform, and there is none on PATH. Install hermesctl, then run this again."
  }
  # Progress goes to stderr, which must not count as an error.
  $ErrorActionPreference = 'Continue'
  & $hermesctl @fixed @arguments
  if ($isPassing) { [IO.Directory]::Delete($bin, $true) }
  # Outside a file, `exit` would close the user's terminal.
  if ($isFile) { exit $LASTEXITCODE }
} ([bool] $MyInvocation.MyCommand.Path) $args
