// Package ftp tests the FTP and SFTP sinks against vsftpd and OpenSSH, both alone and in the built binary.
package ftp
